// Writes CZI, ND2 and LIF files from the descriptions of those formats, for the benchmarks and the tests.

import { closeSync, openSync, writeSync } from "node:fs";

type Size = readonly [number, number, number];

class Sink {
  position = 0;
  readonly #descriptor: number;

  constructor(path: string) {
    this.#descriptor = openSync(path, "w");
  }

  /** Returns where the bytes begin. */
  add(...pieces: readonly Uint8Array[]): number {
    const start = this.position;
    for (const piece of pieces) this.position += writeSync(this.#descriptor, piece, 0, piece.length, this.position);
    return start;
  }

  /** `start` replaces the first bytes. */
  close(start: Uint8Array = new Uint8Array()): void {
    writeSync(this.#descriptor, start, 0, start.length, 0);
    closeSync(this.#descriptor);
  }
}

export const int32s = (...values: number[]): Buffer => Buffer.from(Int32Array.from(values).buffer);
const int64s = (...values: number[]): Buffer => Buffer.from(BigInt64Array.from(values, BigInt).buffer);
const padded = (pieces: readonly Uint8Array[], length: number): Buffer => Buffer.concat(pieces, length);
const lengthOf = (pieces: readonly Uint8Array[]): number => pieces.reduce((sum, { length }) => sum + length, 0);

export interface CziPlane {
  /** The starts along X, Y and any other dimensions. */
  readonly at: Readonly<Record<string, number>>;
  readonly size: readonly number[];
  /** A pyramid subblock is stored smaller than it is. */
  readonly storedSize?: readonly number[];
  readonly data: Uint8Array;
  readonly pixelType?: number;
  readonly compression?: number;
}

export function cziXml(voxelSize: Size | undefined, dimensions = ""): string {
  const distances =
    voxelSize?.map((side, axis) => `<Distance Id="${"XYZ"[axis]}"><Value>${side * 1e-6}</Value></Distance>`) ?? [];
  const information = `<Information><Image><Dimensions>${dimensions}</Dimensions></Image></Information>`;
  return `<ImageDocument><Metadata>${information}<Scaling><Items>${distances.join("")}</Items></Scaling></Metadata></ImageDocument>`;
}

export function writeCzi(
  path: string,
  planes: Iterable<CziPlane>,
  xml: string,
  { part = 0, hasDirectory = true } = {},
): string {
  const sink = new Sink(path);
  const segment = (name: string, ...pieces: Uint8Array[]): Uint8Array[] => [
    padded([Buffer.from(name)], 16),
    int64s(lengthOf(pieces), lengthOf(pieces)),
    ...pieces,
  ];
  const header = (directoryAt: number, metadataAt: number): Uint8Array[] =>
    segment(
      "ZISRAWFILE",
      padded([int32s(1, 0, 0, 0, 7, 7, 7, 7, 7, 7, 7, 7 + part, part), int64s(directoryAt, metadataAt)], 512),
    );
  sink.add(...header(0, 0));
  const metadataAt = sink.add(
    ...segment("ZISRAWMETADATA", padded([int32s(Buffer.byteLength(xml))], 256), Buffer.from(xml)),
  );
  const entries: Buffer[] = [];
  for (const { at, size, storedSize = size, data, pixelType = 1, compression = 0 } of planes) {
    const dimensions = Object.entries({ X: 0, Y: 0, ...at }).flatMap(([name, start], axis) => [
      padded([Buffer.from(name)], 4),
      int32s(start, axis < 2 ? size[axis] : 1, 0, axis < 2 ? storedSize[axis] : 1),
    ]);
    const facts = [Buffer.from("DV"), int32s(pixelType), int64s(sink.position), int32s(part, compression)];
    const entry = Buffer.concat([padded(facts, 28), int32s(dimensions.length / 2), ...dimensions]);
    entries.push(entry);
    sink.add(
      ...segment(
        "ZISRAWSUBBLOCK",
        padded([int32s(0, 0), int64s(data.length), entry], Math.max(256, 16 + entry.length)),
        data,
      ),
    );
  }
  const directoryAt = hasDirectory
    ? sink.add(...segment("ZISRAWDIRECTORY", padded([int32s(entries.length)], 128), Buffer.concat(entries)))
    : 0;
  sink.close(Buffer.concat(header(directoryAt, metadataAt)));
  return path;
}

export type Nd2Value = number | string | Uint8Array | readonly Nd2Value[] | { readonly [name: string]: Nd2Value };

function nd2Item(name: string, value: Nd2Value): Buffer {
  const item = (type: number, ...pieces: Uint8Array[]): Buffer =>
    Buffer.concat([Buffer.of(type, name.length + 1), Buffer.from(`${name}\0`, "utf16le"), ...pieces]);
  if (typeof value === "number")
    return name.startsWith("d") ? item(6, Buffer.from(Float64Array.of(value).buffer)) : item(2, int32s(value));
  if (typeof value === "string") return item(8, Buffer.from(`${value}\0`, "utf16le"));
  if (value instanceof Uint8Array) return item(9, int64s(value.length), value);
  const children = Object.entries(value).map(([key, child]) => nd2Item(Array.isArray(value) ? "" : key, child));
  return item(
    11,
    int32s(children.length),
    int64s(item(11).length + 12 + lengthOf(children)),
    ...children,
    Buffer.alloc(8 * children.length),
  );
}

function nd2Xml(name: string, value: Nd2Value): string {
  if (typeof value !== "object")
    return `<${name} runtype="${typeof value === "string" ? "CLxStringW" : "double"}" value="${value}"/>`;
  const children = Object.entries(value).map(([key, child]) => nd2Xml(/^\d/.test(key) ? `_0${key}` : key, child));
  return `<${name} runtype="CLxListVariant">${children.join("")}</${name}>`;
}

export interface Nd2Description {
  readonly attributes: Nd2Value;
  readonly experiment: Nd2Value;
  readonly picture: Nd2Value;
  readonly version?: 2 | 3;
  readonly hasMap?: boolean;
}

export function writeNd2(
  path: string,
  frames: Iterable<Uint8Array>,
  { attributes, experiment, picture, version = 3, hasMap = true }: Nd2Description,
): string {
  const [sink, map, mapEnd] = [new Sink(path), [] as Buffer[], Buffer.from("ND2 CHUNK MAP SIGNATURE 0000001!")];
  const chunk = (name: string, ...pieces: Uint8Array[]): number => {
    const at = sink.add(int32s(0x0abeceda, 40), int64s(lengthOf(pieces)), padded([Buffer.from(name)], 40), ...pieces);
    map.push(Buffer.from(name), int64s(at, lengthOf(pieces)));
    return at;
  };
  chunk("ND2 FILE SIGNATURE CHUNK NAME01!", padded([Buffer.from(`Ver${version}.0`)], 64));
  for (const [name, tree] of Object.entries({
    "ImageAttributes!": attributes,
    "ImageMetadata!": experiment,
    "ImageMetadataSeq|0!": picture,
  })) {
    if (version === 3) chunk(name.replace(/[|!]/, "LV$&"), nd2Item("SLx", tree));
    else chunk(name, Buffer.from(`<?xml version="1.0"?><variant version="1.0">${nd2Xml("no_name", tree)}</variant>`));
  }
  let index = 0;
  for (const frame of frames) chunk(`ImageDataSeq|${index++}!`, Buffer.alloc(8), frame);
  if (hasMap) chunk("ND2 FILEMAP SIGNATURE NAME 0001!", Buffer.concat(map), mapEnd, int64s(sink.position));
  sink.close();
  return path;
}

export interface LifImageDescription {
  readonly name: string;
  /** The id, the count, the stride in bytes, and the step in micrometers of each dimension. */
  readonly dimensions: readonly (readonly [id: number, count: number, stride: number, step?: number])[];
  /** Where each 16-bit channel begins. */
  readonly channelsAt: readonly number[];
  /** The positions are in micrometers. */
  readonly tiles?: { readonly flags?: string; readonly positions: readonly (readonly number[])[] };
  readonly length: number;
  readonly data: Iterable<Uint8Array>;
}

export function writeLif(path: string, images: readonly LifImageDescription[]): string {
  const elements = images.map(({ name, dimensions, channelsAt, tiles, length }, block) => {
    const channels = channelsAt.map(
      (at) => `<ChannelDescription DataType="0" Resolution="12" LUTName="Green" BytesInc="${at}"/>`,
    );
    const sizes = dimensions.map(
      ([id, count, stride, step = 0]) =>
        `<DimensionDescription DimID="${id}" NumberOfElements="${count}" Length="${step * (count - 1) * 1e-6}" Unit="m" BytesInc="${stride}"/>`,
    );
    const places = tiles?.positions.map(
      ([x, y, z = 0]) => `<Tile PosX="${x * 1e-6}" PosY="${y * 1e-6}" PosZ="${z * 1e-6}"/>`,
    );
    const scan = places ? `<Attachment Name="TileScanInfo" ${tiles?.flags ?? ""}>${places.join("")}</Attachment>` : "";
    const description = `<ImageDescription><Channels>${channels.join("")}</Channels><Dimensions>${sizes.join("")}</Dimensions></ImageDescription>`;
    return `<Element Name="${name}"><Data><Image>${scan}${description}</Image></Data><Memory Size="${length}" MemoryBlockID="MemBlock_${block}"/></Element>`;
  });
  const text = (characters: string): Buffer =>
    Buffer.concat([Buffer.of(0x2a), int32s(characters.length), Buffer.from(characters, "utf16le")]);
  const xml = text(
    `<LMSDataContainerHeader Version="2"><Element Name="Project"><Children>${elements.join("")}</Children></Element></LMSDataContainerHeader>`,
  );
  const sink = new Sink(path);
  sink.add(int32s(0x70, xml.length), xml);
  for (const [block, { length, data }] of images.entries()) {
    const id = text(`MemBlock_${block}`);
    sink.add(int32s(0x70, 9 + id.length), Buffer.of(0x2a), int64s(length), id);
    for (const piece of data) sink.add(piece);
  }
  sink.close();
  return path;
}
