import { quote } from "../../../base/format.js";
import type { XmlElement } from "../../images/xml.js";

function* range(first: number, last: number, step: number): Generator<number> {
  for (
    let t = Math.min(first, last) + (first > last ? (first - last) % step : 0);
    t <= Math.max(first, last);
    t += step
  ) {
    yield t;
  }
}

/** Expands a pattern: `1,4-10:3` is 1, 4, 7 and 10, `5-3` descends, and an empty pattern is 0. */
function* fromPattern(element: XmlElement): Generator<number> {
  for (const term of (element.text || "0").split(",")) {
    const [, first, last = first, step = "1"] =
      /^(\d{1,15})(?:-(\d{1,15})(?::(\d{1,15}))?)?$/.exec(term.replace(/\s*([-:])\s*/g, "$1").trim()) ?? [];
    if (first === undefined || Number(step) === 0) {
      throw element.fault(`the time points must be a pattern like 1,4-10:3, found ${quote(element.text)}`);
    }
    yield* range(Number(first), Number(last), Number(step));
  }
}

/**
 * The ids in a `<Timepoints>`, perhaps with repeats. They are yielded lazily, because a damaged range can be endless.
 */
export function timepointsOf(element: XmlElement, listed: readonly number[]): Iterable<number> {
  const type = element.attribute("type")?.toLowerCase();
  if (type === "list") return listed;
  if (type === "pattern") return fromPattern(element.required("integerpattern"));
  if (type !== "range")
    throw element.fault(`the type of <Timepoints> must be range, list or pattern, found ${quote(type)}`);
  const [first, last] = [element.required("first").id(), element.required("last").id()];
  if (last < first) throw element.fault(`the last time point, ${last}, is before the first, ${first}`);
  return range(first, last, 1);
}
