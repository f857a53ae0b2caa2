// Every case that BigStitcher-Spark made, made again by the same commands. fixtures/golden/README.md states the limits.
import { cpSync, existsSync, readFileSync, rmSync, symlinkSync } from "node:fs";
import { basename, join } from "node:path";
import { pathToFileURL } from "node:url";
import { describe, expect, it } from "vitest";
import { openDataset } from "../../src/index.js";
import { CASES, expectWithinLimits, GOLDEN, gridOfCase } from "../support/golden.js";
import { dataFiles } from "../support/jobs.js";
import { omePlacement, readLevel, readLevels, readN5Array, rootAttributes } from "../support/outputs.js";
import { type Json, readJson, scratchFolders, snapshot } from "../support/scratch.js";
import { spark } from "../support/spark.js";
import { firstDifference, shrink, triple } from "../support/volumes.js";

const folder = scratchFolders();

async function rebuild(name: string, { options, output: wanted }: Json): Promise<string> {
  const output = join(folder(), wanted.container);
  const given = (flag: string, value: unknown): string[] =>
    value === undefined || value === false ? [] : [`${flag}=${value}`];
  const common = [
    ...["-x", join(GOLDEN, name, "dataset.xml"), "-o", output, "--blockSize", options.blockSize],
    ...given("--minIntensity", options.minIntensity),
    ...given("--maxIntensity", options.maxIntensity),
  ];
  if (options.nonRigidLabel) {
    const line = `nonrigid-fusion -d ${wanted.dataset} -ip ${options.nonRigidLabel} -p ${options.dataType}`;
    await spark(line, [...common, "--blockScale", options.blockScale]);
    return output;
  }
  await spark(
    `create-fusion-container -c Gzip -s ${options.storage === "ZARR" ? "ZARR2" : "N5"} -d ${options.dataType}`,
    [
      ...common,
      ...given("-b", options.boundingBox),
      ...given("--preserveAnisotropy", options.preserveAnisotropy),
      ...given("--anisotropyFactor", options.anisotropyFactor),
      ...given("-ds", options.downsampling?.join("; ")),
      ...(options.bdv ? ["--bdv", "-xo", join(output, "../fused.xml")] : []),
    ],
  );
  await spark(`affine-fusion -f ${options.fusion}`, ["-o", output, "--blockScale", options.blockScale]);
  return output;
}

function placesOf(name: string): { channel: number; timepoint: number }[] {
  const count = name === "container-ome-zarr" ? 4 : name === "container-bdv-n5" ? 2 : 1;
  return Array.from({ length: count }, (_, i) => ({ channel: i % 2, timepoint: i >> 1 }));
}

async function expectVoxels(name: string, output: string): Promise<void> {
  const { options, output: wanted } = readJson(GOLDEN, name, "case.json");
  if (options.nonRigidLabel) return expectWithinLimits(name, await readN5Array(join(output, wanted.dataset)), {});
  for (const place of placesOf(name)) {
    const levels = await readLevels(output, place);
    expect(levels).toHaveLength(wanted.levels.length);
    await expectWithinLimits(name, levels[0], place);
    for (let level = 1; level < levels.length; level++) {
      const step = triple((axis) => options.downsampling[level][axis] / options.downsampling[level - 1][axis]);
      expect(firstDifference(levels[level], shrink(levels[level - 1], step))).toBeUndefined();
    }
  }
}

const documentsIn = (container: string): string[] =>
  Object.keys(snapshot(container))
    .filter((path) => !path.startsWith(".volfuse") && /^(attributes\.json|\.z\w+)$/.test(basename(path)))
    .sort();

/** Ours may say more. Paths, the compression level and the physical calibration differ on purpose. */
function expectDocuments(output: string, reference: string): void {
  // We also describe the group of each pyramid in N5, so that Neuroglancer opens it.
  const groups = documentsIn(reference).flatMap((path) => /^ch\d+tp\d+(?=\/s0\/)/.exec(path) ?? []);
  const expected = [...documentsIn(reference), ...groups.map((group) => `${group}/attributes.json`)];
  expect(documentsIn(output)).toEqual(expected.sort());
  for (const path of documentsIn(reference)) {
    const { compression, compressor, filters, resolution, multiscales, ...theirs } = readJson(reference, path);
    const { InputXML, OutputXML, ...description } = theirs["Bigstitcher-Spark"] ?? {};
    const ours = readJson(output, path);
    expect(ours, path).toMatchObject(InputXML ? { ...theirs, "Bigstitcher-Spark": description } : theirs);
    expect(ours.compressor?.id).toBe(compressor?.id);
    const pathsOf = (images: Json): string[] => images?.[0].datasets.map((dataset: Json) => dataset.path);
    expect(pathsOf(ours.multiscales)).toEqual(pathsOf(multiscales));
  }
}

describe("BigStitcher-Spark's commands", () => {
  it.each(CASES)("rebuild %s", async (name) => {
    const spec = readJson(GOLDEN, name, "case.json");
    const output = await rebuild(name, spec);
    expectDocuments(output, join(GOLDEN, name, spec.output.container));
    await expectVoxels(name, output);
    if (spec.options.nonRigidLabel) return;
    const { InputXML } = rootAttributes(output)["Bigstitcher-Spark"];
    expect(new URL(InputXML).href).toBe(pathToFileURL(join(GOLDEN, name, "dataset.xml")).href);
    if (name === "container-ome-zarr") {
      const stated = /<voxelSize>.*?<size>(.*?)</s.exec(readFileSync(join(GOLDEN, name, "dataset.xml"), "utf8"));
      expect(omePlacement(output).voxelSize).toEqual(stated?.[1].split(" ").map(Number));
    }
    if (!spec.options.bdv) return;
    const { views } = await openDataset(join(output, "../fused.xml"));
    const { size, step, origin } = gridOfCase(spec);
    expect(views.map((view) => [view.setup, view.channel, view.size])).toEqual([0, 1].map((id) => [id, id, size]));
    expect([...views[1].transform]).toEqual([
      step[0],
      0,
      0,
      origin[0],
      0,
      step[1],
      0,
      origin[1],
      0,
      0,
      step[2],
      origin[2],
    ]);
    expect((await views[1].read({ min: [0, 0, 0], size })).data).toEqual(
      (await readLevel(output, { channel: 1 })).data,
    );
  });

  it.each(["container-ome-zarr", "container-bdv-n5"])("fill BigStitcher-Spark's own %s, emptied", async (name) => {
    const root = folder();
    cpSync(join(GOLDEN, name), join(root, name), { recursive: true });
    symlinkSync(join(GOLDEN, "inputs"), join(root, "inputs"));
    const output = join(root, name, readJson(GOLDEN, name, "case.json").output.container);
    for (const file of dataFiles(output)) rmSync(join(output, file));
    const documents = (): string[] => documentsIn(output).map((path) => readFileSync(join(output, path), "utf8"));
    const before = documents();
    await spark("fusion -o", [output]);
    // Zarr 2 knows no empty list of filters, and tensorstore refuses one.
    expect(documents()).toEqual(before.map((text) => text.replace('"filters":[]', '"filters":null')));
    expect(existsSync(join(output, "zarr.json"))).toBe(false);
    await expectVoxels(name, output);
  });
});
