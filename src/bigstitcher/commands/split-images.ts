// The command split-images describes each view as several overlapping ones. The voxels stay where they are.

import { badOption } from "../../base/errors.js";
import { formatCount } from "../../base/format.js";
import { groupBy } from "../../base/group-by.js";
import { translation } from "../../geometry/affine.js";
import { perAxis, type Vec3 } from "../../geometry/vector.js";
import { type Catalog, type Setup, type ViewEntry, viewKey } from "../../loader/catalog/catalog.js";
import { PyramidOpener } from "../../loader/pyramids.js";
import { PointStore } from "../../output/points/store.js";
import { guardInputs } from "../../output/state/guard.js";
import { datasetXmlBasedAt, nameIn, registrationPath } from "../../output/xml/dataset-xml.js";
import { saveXml, type XmlText } from "../../output/xml/editor.js";
import {
  missingViewsElement,
  type ProjectView,
  parentElement,
  setupsElement,
  timepointsElement,
  transformElement,
} from "../../output/xml/elements.js";
import { folderOf } from "../../storage/store/location.js";
import type { CommandContext, XmlCommand } from "../steps/command.js";
import { type NumberedPiece, piecesOf, pointsInPiece, tiePoints } from "../steps/pieces.js";
import { readLists } from "../steps/point-groups.js";
import { readXmlProject } from "../steps/views.js";
import type { ValuesOf } from "../syntax/flag.js";
import type { SPLIT_FLAGS } from "../syntax/registration-tables.js";

type Values = ValuesOf<typeof SPLIT_FLAGS>;

interface PieceView extends ProjectView {
  readonly whole: ViewEntry;
  readonly piece: NumberedPiece;
}

const SEQUENCE = "/SequenceDescription";

async function splitViews(catalog: Catalog, values: Values): Promise<PieceView[]> {
  const [pyramids, setups] = [new PyramidOpener(catalog), new Map<Setup, NumberedPiece[]>()];
  let count = 0;
  for (const view of catalog.views.toSorted((a, b) => a.setup.id - b.setup.id)) {
    if (setups.has(view.setup)) continue;
    const levels = await pyramids.openAll(view);
    const steps = perAxis((axis) => Math.max(...levels.map(({ factors }) => factors[axis])));
    setups.set(
      view.setup,
      piecesOf(levels[0].array.layout.size, steps, values).map((box) => ({ ...box, id: count++ })),
    );
  }
  const most = Math.max(...Array.from(setups.values(), ({ length }) => length));
  return catalog.views.flatMap((whole) =>
    (setups.get(whole.setup) ?? []).map((piece, i) => {
      const { tile, illumination } = whole.setup;
      const setup = {
        ...whole.setup,
        id: piece.id,
        size: piece.size,
        tile: tile * most + i,
        illumination: values.assignIlluminations ? tile : illumination,
      };
      return { ...whole, setup, whole, piece };
    }),
  );
}

function splitLoaderElement(text: XmlText, views: readonly PieceView[]): string {
  const vectorElement = (tag: string, vector: Vec3): string => `<${tag}>${vector.join(" ")}</${tag}>`;
  const definitions = Array.from(
    groupBy(views, ({ setup }) => setup.id).values(),
    ([
      {
        whole,
        piece: { id, min, size },
      },
    ]) =>
      parentElement("SetupIdDefinition", [
        `<NewId>${id}</NewId>`,
        `<OldId>${whole.setup.id}</OldId>`,
        vectorElement("min", min),
        vectorElement(
          "max",
          perAxis((axis) => min[axis] + size[axis] - 1),
        ),
      ]),
  );
  const original = ["ViewSetups", "Timepoints", "MissingViews"].map((name) => text.textOf(`${SEQUENCE}/${name}`));
  return parentElement('ImageLoader format="split.viewerimgloader"', [
    text.textOf(`${SEQUENCE}/ImageLoader`),
    parentElement("SequenceDescription", original.filter(Boolean)),
    parentElement("SetupIds", definitions),
  ]);
}

/** Replaces all that names the old setups. */
function describePieces(
  text: XmlText,
  catalog: Catalog,
  views: readonly PieceView[],
  { assignIlluminations }: Values,
): void {
  const tiles = new Map(
    views.map(({ setup, whole }) => [
      setup.tile,
      `${nameIn(catalog, "tile", whole.setup.tile) ?? whole.setup.tile} piece ${setup.tile}`,
    ]),
  );
  const setups = setupsElement(views, (attribute, id) =>
    attribute === "tile"
      ? tiles.get(id)
      : attribute === "illumination" && assignIlluminations
        ? `old_tile_${id}`
        : nameIn(catalog, attribute, id),
  );
  const registrations = views.map(({ timepoint, setup, whole, piece }) =>
    parentElement(`ViewRegistration timepoint="${timepoint}" setup="${setup.id}"`, [
      /^<[^>]*>(.*)<\/[^>]*>$/s.exec(text.textOf(registrationPath(timepoint, whole.setup.id)))?.[1].trim() ?? "",
      transformElement("Image Splitting", translation(piece.min)),
    ]),
  );
  const adjustments = views.flatMap(({ timepoint, setup, whole }) => {
    const own = catalog.intensityAdjustments.get(viewKey(timepoint, whole.setup.id));
    return own
      ? parentElement(`IntensityAdjustments timepoint="${timepoint}" setup="${setup.id}"`, [
          `<model>${own.scale} ${own.offset}</model>`,
        ])
      : [];
  });
  text.set(
    SEQUENCE,
    parentElement("SequenceDescription", [
      splitLoaderElement(text, views),
      setups,
      timepointsElement(views),
      missingViewsElement(views),
    ]),
  );
  text.set("/ViewRegistrations", parentElement("ViewRegistrations", registrations));
  text.set("/IntensityAdjustments", parentElement("IntensityAdjustments", adjustments));
  for (const tag of ["StitchingResults", "PointSpreadFunctions"]) text.set(`/${tag}`, parentElement(tag, []));
  text.removeChildren("", "Registration");
}

export async function splitImages(values: Values, context: CommandContext): Promise<XmlCommand> {
  const catalog = await readXmlProject(values, context);
  const { xmlOut: xml = catalog.path } = values;
  if (!/\.xml$/i.test(xml)) throw badOption(`-xo must name a file such as split.xml, found ${xml}.`);
  if (values.assignIlluminations && new Set(catalog.views.map(({ setup }) => setup.illumination)).size > 1)
    throw badOption(
      `${catalog.path}: it has several illuminations, which --assignIlluminations would lose. Leave it out.`,
    );
  await guardInputs([xml], catalog.images.paths);
  const [views, stored] = [await splitViews(catalog, values), await readLists(catalog, catalog.interestPoints)];
  return {
    facts: { xml, views: views.length },
    async run() {
      const [text, store, label] = [
        await datasetXmlBasedAt(catalog, xml),
        new PointStore(folderOf(xml), xml, []),
        `splitPoints_${Date.now()}`,
      ];
      const byView = groupBy(stored, ({ name }) => viewKey(name.timepoint, name.setup));
      describePieces(text, catalog, views, values);
      for (const [{ timepoint, setup }, own] of groupBy(views, ({ whole }) => whole)) {
        const pieces = own.map(({ piece }) => piece);
        await store.save(
          (byView.get(viewKey(timepoint, setup.id)) ?? []).flatMap((list) =>
            pieces.map((piece) => pointsInPiece(list, piece)),
          ),
        );
        if (values.fakePoints) await store.save(tiePoints(pieces, timepoint, label, values));
      }
      store.listIn(text);
      await saveXml(xml, text.toString(), catalog.path);
      return {
        change: `split ${formatCount(catalog.views.length, "view")} into ${views.length}${values.fakePoints ? `, tied by the points labelled ${label}` : ""}.`,
      };
    },
  };
}
