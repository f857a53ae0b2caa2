// The views of a workload in the files that labs have: TIFF stacks, and BigDataViewer's HDF5.
import { closeSync, existsSync, mkdirSync, openSync, readFileSync, writeFileSync, writeSync } from "node:fs";
import { join } from "node:path";
import { deflateSync } from "node:zlib";
import { asBuffer } from "../dist/base/data-type.js";
import { boxOfSize } from "../dist/geometry/box.js";
import { cellCounts, rasterOrder } from "../dist/geometry/cells.js";
import { perAxis, product, type Vec3 } from "../dist/geometry/vector.js";
import { openDataset } from "../dist/index.js";
import { copyVoxels, denseStrides } from "../dist/storage/array/volume.js";
import { Hdf5Writer } from "../dist/storage/hdf5/writer/file.js";
import { createFile } from "../dist/storage/io/write.js";
import { aligned, encodeDirectory, greyImage, long, tiffHeader } from "../dist/storage/tiff/writer.js";

/** A page and a single strip for each plane. */
export function writeStack(
  path: string,
  [width, height, depth]: Vec3,
  isDeflated: boolean,
  plane: (z: number) => Uint8Array,
): void {
  const descriptor = openSync(path, "w");
  let at = writeSync(descriptor, tiffHeader(false, 8));
  for (let z = 0; z < depth; z++) {
    const strip = plane(z);
    const directory = (stripAt: number, next: number): Buffer => {
      const strips = { stripOffsets: long(stripAt), stripByteCounts: long(strip.length), rowsPerStrip: long(height) };
      return encodeDirectory(false, { ...greyImage(width, height, "uint16", isDeflated), ...strips }, at, next);
    };
    const stripAt = at + directory(0, 0).length;
    const next = aligned(stripAt + strip.length);
    writeSync(descriptor, Buffer.concat([directory(stripAt, z + 1 < depth ? next : 0), strip], next - at));
    at = next;
  }
  closeSync(descriptor);
}

type Resaver = (folder: string, views: AsyncIterable<[setup: number, size: Vec3, bytes: Buffer]>) => Promise<string>;

export const asTiffStacks: Resaver = async (folder, views) => {
  const mappings: string[] = [];
  for await (const [setup, size, bytes] of views) {
    const planeBytes = bytes.length / size[2];
    writeStack(join(folder, `${setup}.tif`), size, false, (z) => bytes.subarray(z * planeBytes, (z + 1) * planeBytes));
    const file = `<file type="relative">${setup}.tif</file>`;
    mappings.push(`<FileMapping view_setup="${setup}" timepoint="0" series="0" channel="0">${file}</FileMapping>`);
  }
  return `<ImageLoader format="spimreconstruction.filemap2"><files>${mappings.join("")}</files></ImageLoader>`;
};

/** The chunks must divide the views. */
export function asHdf5(chunkSize: Vec3, level: number): Resaver {
  return async (folder, views) => {
    const file = createFile(join(folder, "dataset.h5"), join(folder, "partial"));
    const hdf5 = new Hdf5Writer(file);
    const chunk = { bytes: new Uint8Array(2 * product(chunkSize)), start: 0, strides: denseStrides(chunkSize, 2) };
    for await (const [setup, size, bytes] of views) {
      const group = `s${String(setup).padStart(2, "0")}`;
      hdf5.addTable(`${group}/resolutions`, { values: Float64Array.of(1, 1, 1), shape: [1, 3] });
      hdf5.addTable(`${group}/subdivisions`, { values: Int32Array.from(chunkSize), shape: [1, 3] });
      const volume = hdf5.beginVolume(`t00000/${group}/0/cells`, {
        size,
        chunkSize,
        dataType: "int16",
        deflateLevel: level,
      });
      const strides = denseStrides(size, 2);
      for (const cell of rasterOrder(boxOfSize(cellCounts(size, chunkSize)))) {
        const start = perAxis((axis) => cell[axis] * chunkSize[axis] * strides[axis]).reduce((a, b) => a + b);
        copyVoxels({ bytes, start, strides }, chunk, chunkSize);
        const position = file.position;
        file.write(deflateSync(chunk.bytes, { level }));
        volume.add(cell, position);
      }
      volume.end();
    }
    hdf5.finish();
    await file.commit();
    return '<ImageLoader format="bdv.hdf5"><hdf5 type="relative">dataset.h5</hdf5></ImageLoader>';
  };
}

async function* viewsOf(xml: string): AsyncGenerator<[number, Vec3, Buffer]> {
  for (const view of (await openDataset(xml)).views) {
    yield [view.setup, view.size, asBuffer((await view.read({ min: [0, 0, 0], size: view.size })).data)];
  }
}

/** The XML of the copy, which is written unless its folder has it already. */
export async function resave(source: string, folder: string, resaver: Resaver): Promise<string> {
  const xml = join(folder, "dataset.xml");
  if (existsSync(xml)) return xml;
  mkdirSync(folder, { recursive: true });
  const loader = await resaver(folder, viewsOf(source));
  writeFileSync(xml, readFileSync(source, "utf8").replace(/<ImageLoader.*<\/ImageLoader>/, loader));
  return xml;
}
