// Writes images that describe themselves, and reads any input as the product does.
import { join } from "node:path";
import { openDataset } from "../../src/index.js";
import { readWhole } from "./arrays.js";
import { writeZarrArray } from "./datasets.js";
import { save } from "./scratch.js";
import { buildTiff, pageOf } from "./tiff.js";
import { type Triple, type Volume, volume } from "./volumes.js";

/** The voxels of fixtures/loaders, which differ for each `index`. */
export function ramp(index: number, size: Triple = [6, 5, 3]): Volume {
  return volume(size, "uint16", (x, y, z) => (x + 7 * y + 40 * z + 20000 * index) % 65536);
}

export const plain = ({ size, data }: Volume): unknown => ({ size: [...size], data: [...data] });

/** Level 0 of every view, to be compared with volumes mapped through `plain`. */
export async function voxelsOf(input: string, options?: Parameters<typeof openDataset>[1]): Promise<unknown[]> {
  const dataset = await openDataset(input, options);
  const volumes = await Promise.all(dataset.views.map((view) => readWhole(view)));
  await dataset.close();
  return volumes.map(plain);
}

/** The planes of uint16 volumes, one volume after the other. */
export function saveTiff(path: string, volumes: readonly Volume[], description?: string): string {
  const pages = volumes.flatMap(({ size: [width, height, depth], data }) =>
    Array.from({ length: depth }, (_, z) =>
      pageOf(Uint16Array.from(data.subarray(z * width * height, (z + 1) * width * height)), width, height),
    ),
  );
  if (description) pages[0] = { ...pages[0], tags: { ...pages[0].tags, 270: description } };
  return save(path, buildTiff(pages));
}

export interface Place {
  readonly voxelSize?: Triple;
  readonly origin?: Triple;
  readonly unit?: string;
}

export interface OmeImage extends Place {
  /** By time point, then channel. */
  readonly volumes: readonly (readonly Volume[])[];
  readonly labels?: readonly string[];
}

/** An OME-TIFF with a series for each image. Positions are in `unit`, and voxel sizes in micrometres. */
export function saveOmeTiff(path: string, images: readonly OmeImage[]): string {
  let ifd = 0;
  const elements = images.map(({ volumes, voxelSize, origin, unit = "µm", labels = [] }, series) => {
    const [x, y, z] = volumes[0][0].size;
    const planes = z * volumes.flat().length;
    const each = (name: string, values: Triple | undefined, unitOfAll: string): string =>
      values?.map((value, i) => `${name}${"XYZ"[i]}="${value}" ${name}${"XYZ"[i]}Unit="${unitOfAll}"`).join(" ") ?? "";
    ifd += planes;
    return `<Image ID="Image:${series}"><Pixels ID="Pixels:${series}" DimensionOrder="XYZCT" Type="uint16" SizeX="${x}"
      SizeY="${y}" SizeZ="${z}" SizeC="${volumes[0].length}" SizeT="${volumes.length}" ${each("PhysicalSize", voxelSize, "µm")}>
      ${volumes[0].map((_, c) => `<Channel ID="Channel:${series}:${c}" ${labels[c] ? `Name="${labels[c]}"` : ""}/>`).join("")}
      <TiffData IFD="${ifd - planes}" PlaneCount="${planes}"/>
      <Plane TheZ="0" TheC="0" TheT="0" ${each("Position", origin, unit)}/></Pixels></Image>`;
  });
  const xml = `<?xml version="1.0"?><OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06">${elements.join("")}</OME>`;
  return saveTiff(
    path,
    images.flatMap(({ volumes }) => volumes.flat()),
    xml,
  );
}

/** OME-Zarr 0.4 with one level. `more` is added to its entry in `multiscales`. */
export function saveOmeZarr(path: string, image: OmeImage, more: object = {}): string {
  const { volumes, voxelSize = [1, 1, 1], origin, unit = "micrometer", labels } = image;
  const space = [..."zyx"].map((name) => ({ name, type: "space", unit }));
  const coordinateTransformations = [
    { type: "scale", scale: [1, 1, ...voxelSize.toReversed()] },
    ...(origin ? [{ type: "translation", translation: [0, 0, ...origin.toReversed()] }] : []),
  ];
  const axes = [{ name: "t", type: "time" }, { name: "c", type: "channel" }, ...space];
  const multiscales = [{ version: "0.4", axes, datasets: [{ path: "0", coordinateTransformations }], ...more }];
  save(join(path, ".zgroup"), '{"zarr_format":2}');
  save(
    join(path, ".zattrs"),
    JSON.stringify({ multiscales, omero: labels && { channels: labels.map((label) => ({ label })) } }),
  );
  writeZarrArray(join(path, "0"), volumes);
  return path;
}
