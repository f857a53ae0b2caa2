import { readFileSync } from "node:fs";
import { describe, expect, it } from "vitest";
import { openDataset } from "../../src/index.js";
import { readWhole } from "../support/arrays.js";
import { type TestDataset, writeDataset } from "../support/datasets.js";
import { Random } from "../support/random.js";
import { save, scratchFolders } from "../support/scratch.js";
import { scale, shift } from "../support/transforms.js";
import { crop, firstDifference, noise, shrink } from "../support/volumes.js";

const folder = scratchFolders();
const tile = noise([19, 12, 7], "int16", new Random(71));

async function open(dataset: TestDataset, edit: (xml: string) => string | Buffer = (xml) => xml) {
  const path = writeDataset(folder(), dataset);
  return (await openDataset(save(path, edit(readFileSync(path, "utf8"))))).views;
}

describe("a view", () => {
  it.each(["n5", "zarr-1.0", "zarr-3.0"] as const)("in %s is read by region and by level", async (container) => {
    const [view] = await open({ views: [tile], container, chunk: [8, 8, 4], pyramid: [[2, 2, 1]], bigEndian: true });
    expect(view).toMatchObject({ size: [19, 12, 7], dataType: "int16", unit: "micrometer" });
    expect(
      firstDifference(await view.read({ min: [7, 3, 2], size: [12, 6, 3] }), crop(tile, [7, 3, 2], [12, 6, 3])),
    ).toBeUndefined();
    expect(firstDifference(await readWhole(view, 1), shrink(tile, [2, 2, 1]))).toBeUndefined();
    await expect(view.read({ min: [1, 0, 0], size: tile.size })).rejects.toMatchObject({ code: "BAD_OPTION" });
  });

  it("is moved first by the transform listed last", async () => {
    const [view] = await open({ views: [{ ...tile, transforms: [shift(0, 0, 10), scale(1, 1, 4)] }] });
    expect(view.transform.slice(8)).toEqual([0, 0, 4, 10]);
  });
});

describe("the XML", () => {
  it.each<[string, string, number[]]>([
    ["pattern", "<integerpattern>1,4-10:3</integerpattern>", [1, 4, 7, 10]],
    ["pattern", "<integerpattern>5-3</integerpattern>", [3, 4, 5]],
    ["pattern", "<integerpattern />", [0]],
    ["range", "<first>3</first><last>5</last>", [3, 4, 5]],
    ["list", "<Timepoint><id>10</id></Timepoint><Timepoint><id>4</id></Timepoint>", [4, 10]],
  ])("gives time points as a %s: %s", async (type, content, ids) => {
    const views = [0, 1, 3, 4, 5, 7, 10].map((timepoint) => ({ ...tile, setup: 0, timepoint }));
    const found = await open({ views }, (xml) =>
      xml.replace(/<Timepoints.*/, `<Timepoints type="${type}">${content}</Timepoints>`),
    );
    expect(found.map(({ timepoint }) => timepoint)).toEqual(ids);
  });

  it.each<[string, (xml: string) => string | Buffer]>([
    ["a byte order mark and CRLF", (xml) => `\ufeff${xml.replaceAll("\n", "\r\n")}`],
    ["UTF-16", (xml) => Buffer.from(`\ufeff${xml}`, "utf16le")],
    ["Latin-1", (xml) => Buffer.from(xml.replace("UTF-8", "ISO-8859-1"), "latin1")],
    ["blank lines and wrapped text", (xml) => `\n\n${xml.replace(/>([^<\n]+)</g, ">\n\t$1\n<")}`],
  ])("may be saved with %s", async (_what, edit) => {
    const [view] = await open({ views: [{ ...tile, transform: shift(1.5, 0, 0) }] }, edit);
    expect(view).toMatchObject({ unit: "micrometer", transform: shift(1.5, 0, 0) });
  });
});
