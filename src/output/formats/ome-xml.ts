// The description of an OME-TIFF, by the schema 2016-06. It names no file, so the file can be renamed.
import { roundOffNoise } from "../../base/math.js";
import { parseUnit, unitRatio } from "../../base/units.js";
import { packageVersion } from "../../runtime/version.js";
import { nameOf } from "../../storage/store/location.js";
import { type Job, volumeAt, volumeCount } from "../volume/job.js";
import { escaped } from "../xml/escape.js";
import { omero, provenance } from "./attributes.js";
import type { ImageDetails } from "./format.js";

const SCHEMA = "http://www.openmicroscopy.org/Schemas/OME/2016-06";
/** Where the schema's names differ from ours. */
const PIXEL_TYPES: Readonly<Record<string, string>> = { float32: "float", float64: "double" };

type Attributes = Readonly<Record<string, string | number | boolean>>;

function element(name: string, attributes: Attributes, ...children: string[]): string {
  const pairs = Object.entries(attributes).map(([key, value]) => ` ${key}="${escaped(String(value))}"`);
  return `<${name}${pairs.join("")}${children.length > 0 ? `>${children.join("")}</${name}>` : "/>"}`;
}

/**
 * Makes attributes such as PositionX and PositionXUnit. Lengths are always in µm, because Imaris's converter takes the
 * bare number for that.
 */
function lengths(name: string, vector: readonly number[], unit: string | undefined): Attributes {
  return Object.fromEntries(
    [..."XYZ"].flatMap((axis, i) => [
      [name + axis, roundOffNoise(vector[i] * unitRatio(unit, "um"))],
      [`${name}${axis}Unit`, parseUnit(unit) ? "µm" : "pixel"],
    ]),
  );
}

function pixels(job: Job): string {
  const { grid, dataType, channels, timepoints, isRgb = false } = job;
  const [SizeX, SizeY, SizeZ] = grid.size;
  const { unit } = grid;
  const attributes = {
    ID: "Pixels:0",
    DimensionOrder: "XYZCT",
    Type: PIXEL_TYPES[dataType] ?? dataType,
    BigEndian: false,
    Interleaved: isRgb,
    ...{ SizeX, SizeY, SizeZ, SizeC: channels.length, SizeT: timepoints.length },
    ...lengths("PhysicalSize", grid.voxelSize, unit),
    ...(job.timeStep && { TimeIncrement: job.timeStep, TimeIncrementUnit: "s" }),
  };
  const described = channels.map(({ name, color, emissionWavelength }, i) => {
    const signedRgba = Number.parseInt(`${color}FF`, 16) | 0;
    const light: Attributes = emissionWavelength
      ? { EmissionWavelength: emissionWavelength, EmissionWavelengthUnit: "nm" }
      : {};
    return element("Channel", { ID: `Channel:0:${i}`, Name: name, SamplesPerPixel: 1, Color: signedRgba, ...light });
  });
  // The three colours are one channel, and share their planes.
  const samples = isRgb ? 3 : 1;
  const firstPlanes = Array.from({ length: volumeCount(job) / samples }, (_, index) => {
    const { channel: TheC, timepoint: TheT } = volumeAt(job, index * samples);
    return element("Plane", { TheZ: 0, TheT, TheC, ...lengths("Position", grid.physicalOrigin, unit) });
  });
  const data = element("TiffData", { IFD: 0, PlaneCount: SizeZ * firstPlanes.length });
  return element(
    "Pixels",
    attributes,
    isRgb ? element("Channel", { ID: "Channel:0:0", SamplesPerPixel: 3 }) : described.join(""),
    data,
    firstPlanes.join(""),
  );
}

export function omeXml(job: Job, details: ImageDetails): string {
  const Name = nameOf(details.output).replace(/(\.ome)?\.(tiff?|btf|tf[28])$/i, "");
  const facts = Object.entries({ volfuse: provenance(job, details), omero: omero(job, details) });
  const entries = facts.map(([K, value]) => element("M", { K }, escaped(JSON.stringify(value))));
  const annotation = { ID: "Annotation:0" };
  const document = element(
    "OME",
    {
      xmlns: SCHEMA,
      "xmlns:xsi": "http://www.w3.org/2001/XMLSchema-instance",
      "xsi:schemaLocation": `${SCHEMA} ${SCHEMA}/ome.xsd`,
      Creator: `volfuse ${packageVersion()}`,
    },
    element("Image", { ID: "Image:0", Name }, pixels(job), element("AnnotationRef", annotation)),
    element("StructuredAnnotations", {}, element("MapAnnotation", annotation, element("Value", {}, ...entries))),
  );
  return `<?xml version="1.0" encoding="UTF-8"?>${document}`;
}
