// Draws tiles. Within a layer a sharp tile covers a coarse one; layers add up like light.
import type { Camera } from "./camera.js";
import { contextOf, resetCanvas } from "./dom.js";
import type { ChannelState } from "./state.js";
import type { LoadedLayer, Tile } from "./tile.js";

type Look = Pick<ChannelState, "color" | "low" | "high">;

function colourTile({ data, size }: Tile, { color, low, high }: Look): HTMLCanvasElement {
  const image = new ImageData(size[0], size[1]);
  const [red, green, blue] = [1, 3, 5].map((at) => Number.parseInt(color.slice(at, at + 2), 16));
  const [pixels, gain] = [image.data, 1 / (high - low)];
  for (let i = 0; i < data.length; i++) {
    // NaN is stored as 0.
    const brightness = Math.min(1, (data[i] - low) * gain);
    pixels[4 * i] = brightness * red;
    pixels[4 * i + 1] = brightness * green;
    pixels[4 * i + 2] = brightness * blue;
    pixels[4 * i + 3] = 255;
  }
  const canvas = Object.assign(document.createElement("canvas"), { width: size[0], height: size[1] });
  contextOf(canvas).putImageData(image, 0, 0);
  return canvas;
}

/** Left, top, width and height in whole device pixels, so that neighbours meet without a seam. */
function rectangleOf(
  camera: Camera,
  { first, size, factors }: Pick<Tile, "first" | "size" | "factors">,
): [number, number, number, number] {
  const edge = (i: number, voxel: number): number =>
    Math.round(camera.toScreen(i, voxel * factors[i] - 0.5) * devicePixelRatio);
  const [left, top] = [edge(0, first[0]), edge(1, first[1])];
  return [left, top, edge(0, first[0] + size[0]) - left, edge(1, first[1] + size[1]) - top];
}

interface Backdrop {
  readonly tiles: readonly Tile[];
  readonly content: string;
}

export class Picture {
  /** Whether the last frame showed anything of another slice, time point or type of fusion than was asked for. */
  isOutOfDate = false;
  readonly #canvas: HTMLCanvasElement;
  readonly #scratch = document.createElement("canvas");
  /** The coloured tiles of the last frame. */
  #coloured = new Map<string, HTMLCanvasElement>();
  /** For each layer, the last tiles that covered the screen. They show while others load, so scrolling does not flicker. */
  #backdrops = new Map<string, Backdrop>();

  constructor(canvas: HTMLCanvasElement) {
    this.#canvas = canvas;
  }

  draw(camera: Camera, channels: readonly ChannelState[], layers: readonly LoadedLayer[]): void {
    const [width, height] = camera.extent.map((length) => Math.round(length * devicePixelRatio));
    const context = resetCanvas(this.#canvas, width, height);
    const size = [camera.size[camera.axes[0]], camera.size[camera.axes[1]]];
    context.fillRect(...rectangleOf(camera, { first: [0, 0], size, factors: [1, 1] }));
    context.globalCompositeOperation = "lighter";
    const coloured = new Map<string, HTMLCanvasElement>();
    const backdrops = new Map<string, Backdrop>();
    this.isOutOfDate = false;
    for (const { id, content, channel, color, preview, sharp, isCovered, isLoading } of layers) {
      const look = { ...channels[channel], color };
      const backdrop = (isLoading && !isCovered && this.#backdrops.get(id)) || { tiles: [], content };
      const tiles = [...backdrop.tiles, ...preview, ...sharp];
      backdrops.set(id, isCovered ? { tiles, content } : backdrop);
      this.isOutOfDate ||= backdrop.tiles.length > 0 && backdrop.content !== content;
      const layer = resetCanvas(this.#scratch, width, height);
      for (const tile of tiles) {
        const key = `${tile.url} ${look.color} ${look.low} ${look.high}`;
        const image = this.#coloured.get(key) ?? colourTile(tile, look);
        coloured.set(key, image);
        layer.drawImage(image, ...rectangleOf(camera, tile));
      }
      context.drawImage(this.#scratch, 0, 0);
    }
    [this.#coloured, this.#backdrops] = [coloured, backdrops];
  }
}
