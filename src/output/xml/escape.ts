/**
 * Entities are written by name, because Bio-Formats breaks numeric references, and then opens an OME-TIFF as a plain
 * one.
 */
const ENTITIES: Readonly<Record<string, string>> = { "&": "&amp;", "<": "&lt;", ">": "&gt;", '"': "&quot;" };

/** Text stays text, in an element or an attribute. Control characters cannot be written in XML 1.0 at all. */
export function escaped(text: string): string {
  return text
    .replace(/[&<>"]/g, (character) => ENTITIES[character])
    .replace(/[^\t\n\r -\ud7ff\ue000-\ufffd\u{10000}-\u{10ffff}]/gu, "\ufffd");
}
