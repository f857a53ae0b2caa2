// Saves the estimated flat fields beside the output, so that they can be looked at and used again.

import { asBuffer } from "../../base/data-type.js";
import { KIB } from "../../base/format.js";
import type { Box } from "../../geometry/box.js";
import { product, withAxis } from "../../geometry/vector.js";
import { besideOutput } from "../../output/formats/choice.js";
import type { Shading } from "../../output/volume/job.js";
import { joined } from "../../storage/bytes/fields.js";
import { readHead } from "../../storage/io/read.js";
import { createFile } from "../../storage/io/write.js";
import { encodeDirectory, greyImage, long, text, tiffHeader } from "../../storage/tiff/writer.js";
import { evaluateField } from "./shading-model.js";

const SOFTWARE = "volfuse flat field";
const STRIP_ROWS = 64;

/** Returns warnings of files that are in the way. */
export async function saveShadings(
  output: string,
  shadings: Readonly<Record<string, Shading>>,
  temporary: () => string,
): Promise<string[]> {
  const warnings: string[] = [];
  for (const [light, { size, coefficients }] of Object.entries(shadings)) {
    if (coefficients.length === 0) continue;
    const path = besideOutput(output, `flat-field-c${light.replace(":", "-i")}.tif`);
    if ((await readHead(path))?.includes(SOFTWARE) === false) {
      warnings.push(`${path}: the estimated flat field is not saved, because another file has this name.`);
      continue;
    }
    const directory = (stripAt: number): Buffer =>
      encodeDirectory(
        false,
        {
          ...greyImage(size[0], size[1], "float32", false),
          software: text(SOFTWARE),
          rowsPerStrip: long(size[1]),
          stripOffsets: long(stripAt),
          stripByteCounts: long(4 * product(size)),
        },
        8,
      );
    const file = createFile(path, temporary(), { mostBytes: 4 * product(size) + KIB });
    try {
      file.write(joined(tiffHeader(false, 8), directory(8 + directory(0).length)));
      for (let y = 0; y < size[1]; y += STRIP_ROWS) {
        const box: Box = { min: [0, y, 0], size: withAxis(size, 1, Math.min(STRIP_ROWS, size[1] - y)) };
        file.write(asBuffer(evaluateField(coefficients, size, box, new Float32Array(product(box.size)))));
        await file.drain();
      }
      await file.commit();
    } finally {
      await file.abandon();
    }
  }
  return warnings;
}
