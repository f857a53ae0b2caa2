import { join } from "node:path";
import { expect, it } from "vitest";
import { namesContainer } from "../../src/output/xml/fused-project.js";
import { readText } from "../../src/storage/io/text.js";
import { save, scratchFolders } from "../support/scratch.js";

const newFolder = scratchFolders();

it("one encoding holds for a whole file, wherever its first telling byte is", async () => {
  // In Windows-1252, the two bytes of "Âµ" would also pass for UTF-8.
  const text = `Âµ${" ".repeat(70_000)}µm`;
  for (const encoding of ["latin1", "utf8", "utf16le"] as const) {
    const path = save(join(newFolder(), "a.txt"), Buffer.from(`a${text}`, encoding));
    expect(await readText(path, 2 ** 20)).toBe(`a${text}`);
  }
});

it("an XML names a container whose name is escaped as a URI and as XML", () => {
  const xml = '<n5 type="relative">a%20%22b%22&amp;c.n5</n5>';
  expect(namesContainer(xml, 'a "b"&c.n5', "N5")).toBe(true);
  expect(namesContainer(xml, "a.n5", "N5")).toBe(false);
});
