import { FuseError } from "../../../base/errors.js";
import type { NamedAttribute, Setup } from "../../catalog/catalog.js";
import type { XmlElement } from "../../images/xml.js";
import type { Lists } from "./lists.js";
import { timepointsOf } from "./timepoints.js";

/** A `<SequenceDescription>`: which views there are. */
export interface Sequence {
  readonly setups: ReadonlyMap<number, Setup>;
  readonly names: Readonly<Record<NamedAttribute | "channel", ReadonlyMap<number, string>>>;
  /** The set holds `viewKey`s. */
  readonly missingViews: ReadonlyMap<string, true>;
  /** The ids, perhaps with repeats, and endless if the file is damaged. */
  timepoints(): Iterable<number>;
}

export function missingElement(file: string, name: string): FuseError {
  return new FuseError("BAD_INPUT", `${file}: it has no <${name}>. Save the whole dataset again in BigStitcher.`);
}

export function sequenceOf(element: XmlElement, lists: Lists): Sequence {
  const [viewSetups, timepoints] = [element.child("ViewSetups"), element.child("Timepoints")];
  const setups = lists.setups.in(viewSetups);
  if (!timepoints) throw missingElement(element.file, "Timepoints");
  if (!viewSetups || setups.size === 0) throw missingElement(element.file, "ViewSetup");
  const namesIn = (list: XmlElement | undefined): Map<number, string> => {
    const names = new Map<number, string>();
    for (const [id, name] of lists.names.in(list)) if (name && name !== String(id)) names.set(id, name);
    return names;
  };
  const namesOf = (attribute: string): Map<number, string> =>
    namesIn(viewSetups.all("Attributes").find((list) => list.attribute("name")?.toLowerCase() === attribute));
  const listed = [...lists.names.in(timepoints).keys()];
  return {
    setups,
    names: {
      channel: namesOf("channel"),
      tile: namesOf("tile"),
      angle: namesOf("angle"),
      illumination: namesOf("illumination"),
      timepoint: namesIn(timepoints),
    },
    missingViews: lists.missingViews.in(element.child("MissingViews")),
    timepoints: () => timepointsOf(timepoints, listed),
  };
}
