// Turns the ids, ranges and names of --channel, --tile and the like into ids of the dataset.

import { badOption, type FuseError } from "../base/errors.js";
import { formatList, quote, splitList } from "../base/format.js";
import type { Catalog, NamedAttribute } from "../loader/catalog/catalog.js";
import { parseDecimal } from "../storage/io/text.js";
import type { IdChoice } from "./parsers.js";

export type Attribute = "channel" | NamedAttribute;

const RANGE = /^(\d{1,15})\s*-\s*(\d{1,15})$/;

/** The ids that one attribute has in a dataset, with their names. */
export class KnownIds {
  readonly #path: string;
  readonly #attribute: Attribute;
  /** The ids are in ascending order. */
  readonly #names: ReadonlyMap<number, string | undefined>;

  constructor(catalog: Pick<Catalog, "path" | "channels" | "names">, attribute: Attribute, ids: readonly number[]) {
    const nameOf = (id: number): string | undefined =>
      attribute === "channel" ? catalog.channels.get(id)?.name : catalog.names[attribute].get(id);
    this.#path = catalog.path;
    this.#attribute = attribute;
    this.#names = new Map(ids.map((id) => [id, nameOf(id)?.trim()]));
  }

  /** Returns the ids in the order of the choices. An id comes before a name, and a name before a range. */
  resolve(choices: readonly IdChoice[]): number[] {
    const found = choices.map((choice) => this.#find(choice));
    const unknown = choices.filter((_, i) => found[i].length === 0);
    if (unknown.length === 0) return [...new Set(found.flat())];
    const shown = unknown.map((choice) => (typeof choice === "string" ? quote(choice) : choice));
    throw this.#refusal(`no view has the ${this.#attribute} ${formatList(shown)}`, [...this.#names.keys()]);
  }

  /** Says so where a number was taken for an id, although it is also the name of another. */
  noticesFor(choices: readonly IdChoice[]): string[] {
    const byName = new Map([...this.#names].map(([id, name]) => [name, id]));
    const choice = choices.find((each) => this.#isId(each) && (byName.get(String(each)) ?? each) !== each);
    if (choice === undefined) return [];
    const other = `The ${this.#attribute} that is named ${choice} has the id ${byName.get(String(choice))}`;
    return [`--${this.#attribute} ${choice} is taken for an id. ${other}.`];
  }

  #isId(choice: IdChoice): choice is number {
    return typeof choice === "number" && this.#names.has(choice);
  }

  #find(choice: IdChoice): number[] {
    if (this.#isId(choice)) return [choice];
    const text = String(choice);
    const named = this.#named(
      text,
      (name) => name === text,
      (name) => name.toLowerCase() === text.toLowerCase(),
    );
    if (named.length > 0) return named;
    const range = RANGE.exec(text);
    if (range) return this.#within(Number(range[1]), Number(range[2]));
    // A wavelength is often part of a longer name, as in "647 nm" or "AF647". A small number is a mistyped id.
    if (/^\d{3,}$/.test(text)) return this.#named(text, (name) => name.split(/[^\d.]+/).includes(text));
    const words = splitList(text);
    const found = words.length > 1 ? words.map((word) => this.#find(parseDecimal(word) ?? word)) : [];
    return found.every((ids) => ids.length > 0) ? found.flat() : [];
  }

  /** Returns the id whose name passes the first test that any name passes. */
  #named(text: string, ...tests: ((name: string) => boolean)[]): number[] {
    for (const test of tests) {
      const ids = [...this.#names].flatMap(([id, name]) => (name !== undefined && test(name) ? [id] : []));
      if (ids.length > 1) throw this.#refusal(`more than one ${this.#attribute} is named ${quote(text)}`, ids);
      if (ids.length > 0) return ids;
    }
    return [];
  }

  /** A range may have gaps, but both its ends must exist. */
  #within(first: number, last: number): number[] {
    const hasEnds = this.#names.has(first) && this.#names.has(last);
    return hasEnds ? [...this.#names.keys()].filter((id) => id >= first && id <= last) : [];
  }

  #refusal(problem: string, ids: readonly number[]): FuseError {
    const labels = ids.map((id) =>
      (this.#names.get(id) || `${id}`) === `${id}` ? id : `${id} (${this.#names.get(id)})`,
    );
    return badOption(`${this.#path}: ${problem}. Choose --${this.#attribute} from the ids ${formatList(labels)}.`);
  }
}
