// The groups and datasets of an HDF5 file, by name.

import { asBuffer } from "../../base/data-type.js";
import { FuseError } from "../../base/errors.js";
import { formatVector, quote } from "../../base/format.js";
import { volumeOf } from "../array/volume.js";
import { Scratch } from "../bytes/scratch.js";
import { kindAt } from "../io/read.js";
import { hasLatency } from "../io/stores.js";
import { absolute, folderOf, joinLocation } from "../store/location.js";
import { corrupt } from "../store/read-errors.js";
import { type Attribute, readAttributes } from "./attributes.js";
import { readBox } from "./chunks.js";
import { Cursor } from "./cursor.js";
import { type Dataset, readDataset } from "./dataset.js";
import { Hdf5File } from "./file.js";
import { Header } from "./header.js";
import { readHeapText } from "./heaps.js";
import { type Link, readLinks } from "./links.js";
import { HEAP_TEXT, numbersIn, parseDataspace, STRING } from "./values.js";

/** This limit on all the soft and external links of one path is the HDF5 library's. */
const MAX_HOPS = 16;
const MAX_NUMBERS = 2 ** 20;

/**
 * The file that an external link means. Data is moved between machines, so where the link's path leads nowhere, its
 * end is looked for beside the linking file.
 */
async function linkedFile(from: string, written: string): Promise<string> {
  const name = written.replaceAll("\\", "/");
  const isAbsolute = /^([a-z]:)?\//i.test(name);
  const beside = joinLocation(folderOf(from), name.slice(name.lastIndexOf("/") + 1));
  if (!isAbsolute) {
    const stated = joinLocation(folderOf(from), name);
    return stated === beside || (await kindAt(stated)) || !(await kindAt(beside)) ? stated : beside;
  }
  const isOriginal = !hasLatency(from) && name.startsWith("/") && (await kindAt(name));
  if (isOriginal) return name;
  const parts = name.split("/").slice(1);
  for (let first = 0; first < parts.length - 1; first++) {
    const moved = joinLocation(folderOf(from), ...parts.slice(first));
    if (await kindAt(moved)) return moved;
  }
  return beside;
}

/** A group or a dataset. It holds no open file. */
export class Hdf5Object {
  readonly #header: Header;
  /** Its path in its file. */
  readonly #name: string;

  constructor(header: Header, name: string) {
    this.#header = header;
    this.#name = name;
  }

  /** Where its header lies in its file. */
  get address(): number {
    return this.#header.address;
  }

  /** The object at a path of names, through soft and external links. */
  get(path: string): Promise<Hdf5Object | undefined> {
    return this.#walk(path, { hops: 0 });
  }

  /** Returns the sorted names of a group's members. */
  async names(): Promise<string[]> {
    return (await readLinks(this.#header)).map(({ name }) => name).sort();
  }

  /** Where a member leads, if it is a soft or an external link. */
  async link(name: string): Promise<{ file?: string; target: string } | undefined> {
    const link = await this.#linkNamed(name);
    if (!link || "address" in link) return undefined;
    return { file: link.file && (await linkedFile(this.#header.file.path, link.file)), target: link.target };
  }

  attributes(): Promise<Map<string, Attribute>> {
    return readAttributes(this.#header);
  }

  /** The slowest axis comes first. A group has no shape. */
  async shape(): Promise<number[] | undefined> {
    const message = await this.#header.first("dataspace");
    return message && [...parseDataspace(message).shape];
  }

  dataset(): Promise<Dataset> {
    return readDataset(this.#header, this.#name);
  }

  /** All values of a small dataset, in C order. */
  async numbers(): Promise<number[]> {
    const dataset = await this.dataset();
    const { file, shape, chunkShape, type } = dataset;
    const isSmall = [shape, chunkShape].every((sizes) => sizes.reduce((a, b) => a * b, 1) <= MAX_NUMBERS);
    if (isSmall && shape.length <= 3 && numbersIn(new Uint8Array(0), type)) {
      if (shape.includes(0)) return [];
      const volume = volumeOf(file.path, shape, { axes: "zyx".slice(3 - shape.length) });
      const bytes = await readBox(dataset, volume, { min: [0, 0, 0], size: volume.size }, new Scratch());
      const [fill = 0] = numbersIn(dataset.fill, type) ?? [];
      return (bytes && numbersIn(bytes, type)) ?? new Array(shape.reduce((a, b) => a * b, 1)).fill(fill);
    }
    const problem = `${this.#name} should be a few numbers, but is ${formatVector(shape)} of ${type.name}`;
    throw new FuseError("BAD_INPUT", `${file.path}: ${problem}. Save the dataset again.`);
  }

  /** The text of a dataset that is one string. It is undefined for any other dataset. */
  async text(): Promise<string | undefined> {
    const { file, shape, type, filters, index, inline } = await this.dataset();
    if ((type.name !== STRING && type.name !== HEAP_TEXT) || shape.some((extent) => extent !== 1) || filters.length > 0)
      return undefined;
    const stored = inline ? undefined : await index(shape.map(() => 0));
    const cursor = inline
      ? new Cursor(file, asBuffer(inline), this.#name)
      : stored && (await file.structure(stored.address, type.bytes, this.#name));
    return cursor && (type.name === STRING ? cursor.text(type.bytes) : readHeapText(file, cursor));
  }

  async #linkNamed(name: string): Promise<Link | undefined> {
    return (await readLinks(this.#header, name)).find((link) => link.name === name);
  }

  async #member(name: string, walk: { hops: number }): Promise<Hdf5Object | undefined> {
    const { file } = this.#header;
    const link = await this.#linkNamed(name);
    if (!link) return undefined;
    const path = `${this.#name === "/" ? "" : this.#name}/${name}`;
    if ("address" in link) return new Hdf5Object(await Header.read(file, link.address), path);
    if (++walk.hops > MAX_HOPS) throw corrupt(file.path, `the link ${quote(path)} leads in a circle`);
    const from = link.file ? await openHdf5(await linkedFile(file.path, link.file)) : this;
    return from.#walk(link.target, walk);
  }

  async #walk(path: string, walk: { hops: number }): Promise<Hdf5Object | undefined> {
    let object: Hdf5Object | undefined = path.startsWith("/") ? await rootOf(this.#header.file) : this;
    for (const name of path.split("/")) {
      if (object && name !== "" && name !== ".") object = await object.#member(name, walk);
    }
    return object;
  }
}

async function rootOf(file: Hdf5File): Promise<Hdf5Object> {
  return new Hdf5Object(await Header.read(file, file.rootAddress), "/");
}

/** The root group of a file. */
export async function openHdf5(path: string): Promise<Hdf5Object> {
  return rootOf(await Hdf5File.open(absolute(path)));
}
