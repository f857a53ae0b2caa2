// Projects the same box of two views, for the report.

import { clamp } from "../../base/math.js";
import { boxOfSize, intersect, moveBox } from "../../geometry/box.js";
import { ONE, perAxis, subtractVectors, type Vec3, ZERO } from "../../geometry/vector.js";
import type { ChunkAccess } from "../../loader/fetch/compute.js";
import { type FloatImage, newImage, pasteImage, valuesOf, withImages } from "../images/image.js";
import type { PictureTask, SeamPicture } from "../images/protocol.js";
import { readersOf, type ViewReader } from "../images/readers.js";

/** Scales an image's maximum along z to bytes. */
function projectionOf(image: FloatImage): Uint8Array {
  const values = valuesOf(image);
  const plane = new Float32Array(image.size[0] * image.size[1]).fill(-Infinity);
  for (let i = 0; i < values.length; i++) if (values[i] > plane[i % plane.length]) plane[i % plane.length] = values[i];
  const sorted = plane.filter(Number.isFinite).sort();
  const [low, high] = [0.02, 0.997].map((share) => sorted[Math.floor(share * sorted.length)]);
  return Uint8Array.from(plane, (value) => clamp((255 * (value - low)) / (high - low), 0, 255));
}

export async function pictureOfSeam({ pair, box }: PictureTask, access: ChunkAccess): Promise<SeamPicture> {
  const readers = readersOf(access, pair, { radius: ZERO, isRaw: true });
  const project = (reader: ViewReader, offset: Vec3): Promise<Uint8Array> =>
    withImages(async () => {
      const [own, image] = [
        moveBox(
          box,
          perAxis((axis) => -Math.round(offset[axis])),
        ),
        newImage(box.size),
      ];
      const held = intersect(own, boxOfSize(reader.sizeAt(ONE)));
      valuesOf(image).fill(Number.NaN);
      if (held) pasteImage(await reader.read(held, ONE), image, subtractVectors(held.min, own.min));
      return projectionOf(image);
    });
  const [width, height] = box.size;
  return {
    width,
    height,
    first: await project(readers.first, ZERO),
    second: await project(readers.second, readers.offset),
  };
}
