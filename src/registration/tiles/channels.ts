// Finds the chromatic shift of each channel. It belongs to the optics, so all tiles and time points share it.

import { ascending } from "../../base/math.js";
import { compose, invert } from "../../geometry/affine.js";
import { perAxis, type Vec3, ZERO } from "../../geometry/vector.js";
import type { MatchSettings } from "../images/protocol.js";
import { fitRobustly } from "../solve/robust.js";
import { evidenceOf, type Measurer, type SearchPolicy } from "./measurer.js";
import { usualRadius } from "./neighbours.js";
import { type Tile, viewPairOf } from "./tiles.js";

const SAMPLED_TILES = 6;
const USUAL_RADIUS = 16;

export interface ChannelShift {
  readonly channel: number;
  /** The shift in voxels that brings the channel onto the reference. It is absent if they show nothing in common. */
  readonly shift?: Vec3;
  readonly residuals: readonly number[];
}

/** Compares each channel with the reference, by brightness and by edges, in some of the tiles. */
export async function alignChannels(
  tiles: readonly Tile[],
  reference: number,
  measurer: Measurer,
  policy: SearchPolicy,
): Promise<ChannelShift[]> {
  const channels = ascending(tiles.flatMap(({ views }) => views.map(({ setup }) => setup.channel))).filter(
    (channel) => channel !== reference,
  );
  const shifts: ChannelShift[] = [];
  for (const channel of channels) {
    const pairs = tiles.flatMap(({ views, compared: [lead] }) => {
      const [first, second] = [reference, channel].map((id) => views.find(({ setup }) => setup.channel === id));
      return first && second ? [{ lead, pair: viewPairOf(first, second, ({ voxelToWorld }) => voxelToWorld) }] : [];
    });
    const found = await measurer.map(pairs.slice(0, SAMPLED_TILES), async ({ lead, pair }) => {
      const radius = policy.mayWiden
        ? perAxis((axis) => Math.min(USUAL_RADIUS, usualRadius(lead.size)[axis]))
        : policy.radiusOf(lead.size);
      const settings: MatchSettings = { radius, effort: "quick", isRaw: policy.isRaw };
      const [plain, edges] = [
        await measurer.match([pair], settings),
        await measurer.match([pair], { ...settings, comparesEdges: true }),
      ];
      const matches = (edges[0]?.significance ?? 0) > (plain[0]?.significance ?? 0) ? edges : plain;
      return matches.map((match) =>
        evidenceOf(match, compose(invert(lead.voxelToWorld), pair.first.voxelToWorld), { from: 0, to: 1 }),
      );
    });
    const nodes = [1e9, 1e-6].map((tie) => ({ centre: ZERO, expected: ZERO, tie }));
    const { moves, residuals, isKept } = fitRobustly({ nodes, evidence: found.flat() });
    // Shifts that most of the others contradict are accidents.
    const kept = residuals.filter((_, i) => isKept[i]);
    shifts.push({ channel, shift: 2 * kept.length > residuals.length ? moves[1].shift : undefined, residuals: kept });
  }
  return shifts;
}
