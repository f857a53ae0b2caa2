// The page's loop: any change asks for a frame, and a frame says what it needs and draws what it has.
import type { Info, Layout } from "../protocol.js";
import { AddressWriter, restoreAddress } from "./address.js";
import { adjustContrast } from "./contrast.js";
import { find } from "./dom.js";
import { Downloads } from "./downloads.js";
import { followGestures } from "./gestures.js";
import { type Layer, layersOf } from "./layers.js";
import { drawOutlines } from "./outlines.js";
import { createPanel } from "./panel.js";
import { Picture } from "./picture.js";
import { showPointer, showScale } from "./readout.js";
import { createSeamPanel } from "./seam-panel.js";
import { downloadInfo, Server } from "./server.js";
import { State } from "./state.js";
import { arrivedTiles, type LoadedLayer } from "./tile.js";

const NO_LAYOUT: Layout = { outlines: [], seams: [] };

function showProblem(problem: string | undefined): void {
  find("#problem").hidden = problem === undefined;
  find("#problem-text").textContent = problem ?? "";
}

class App {
  readonly #state: State;
  readonly #address: AddressWriter;
  readonly #server: Server;
  readonly #downloads: Downloads;
  readonly #picture = new Picture(find("#picture"));
  readonly #parsed = new WeakMap<ArrayBuffer, Layout>();
  readonly #updateSeams: (layout: Layout) => void;
  readonly #updatePanel: () => void;
  #layers: readonly LoadedLayer[] = [];
  #isFrameDue = false;
  #layout = NO_LAYOUT;

  constructor(info: Info) {
    const state = new State(info);
    const redraw = (): void => this.#requestFrame();
    const stage = find("#stage");
    const measure = (): void => {
      state.camera.extent = [Math.max(1, stage.clientWidth), Math.max(1, stage.clientHeight)];
      redraw();
    };
    const restore = (): void => {
      measure();
      restoreAddress(state);
    };
    this.#state = state;
    this.#address = new AddressWriter(state);
    this.#server = new Server(info, () => this.#loadAnew());
    this.#downloads = new Downloads(this.#server, redraw);
    this.#updatePanel = createPanel(state, redraw);
    this.#updateSeams = createSeamPanel(state, redraw);
    followGestures(find("#overlay"), state, redraw, () => showPointer(state, this.#layers, this.#layout.outlines));
    // A reload may follow at once when a gesture has ended.
    for (const event of ["change", "click", "keyup"]) addEventListener(event, () => this.#address.writeNow());
    void this.#server.watch(
      () => this.#downloads.pending === 0,
      () => (this.#server.problem ? redraw() : this.#downloads.retry()),
    );
    find("#retry").onclick = () => this.#downloads.retry();
    new ResizeObserver(measure).observe(stage);
    addEventListener("hashchange", restore);
    restore();
  }

  /** The server now shows other data. The place and the settings stay, but for the contrast, whose values may differ. */
  #loadAnew(): void {
    for (const channel of this.#state.channels) channel.isAuto = true;
    this.#address.writeNow();
    this.#isFrameDue = true;
    location.reload();
  }

  #requestFrame(): void {
    document.body.setAttribute("aria-busy", "true");
    if (!this.#isFrameDue) requestAnimationFrame(() => this.#frame());
    this.#isFrameDue = true;
  }

  #layoutAt(url: string): Layout {
    const body = this.#downloads.get(url);
    if (!body) return NO_LAYOUT;
    const layout = this.#parsed.get(body) ?? (JSON.parse(new TextDecoder().decode(body)) as Layout);
    this.#parsed.set(body, layout);
    return layout;
  }

  /** Asks for what the layers lack: all previews, then the sharp tiles from the middle outwards. */
  #request(layers: readonly Layer[], others: readonly string[]): void {
    const lacking = layers.filter(({ sharp }) => sharp.some(({ url }) => !this.#downloads.get(url)));
    const sharp = layers.flatMap((layer) => layer.sharp.map(({ url }, rank) => ({ url, rank })));
    const tiles = [...lacking.flatMap(({ preview }) => preview), ...sharp.sort((a, b) => a.rank - b.rank)];
    this.#downloads.want([...others, ...tiles.map(({ url }) => url)]);
  }

  #load(layer: Layer): LoadedLayer {
    const { dataType } = this.#state.info;
    const sharp = arrivedTiles(layer.sharp, this.#downloads, dataType);
    const isSharp = sharp.length === layer.sharp.length;
    const preview = isSharp ? [] : arrivedTiles(layer.preview, this.#downloads, dataType);
    const isCovered = isSharp || (preview.length > 0 && preview.length === layer.preview.length);
    return { ...layer, preview, sharp, isCovered, isLoading: !isSharp && this.#downloads.pending > 0 };
  }

  #adjustContrast(): void {
    for (const [index, channel] of this.#state.channels.entries()) {
      const own = this.#layers.filter((layer) => layer.channel === index);
      if (!channel.isAuto || own.length === 0) continue;
      const tiles = own.flatMap(({ preview, sharp }) => [...preview, ...sharp]);
      const hasSignal = adjustContrast(channel, tiles, this.#state.camera);
      channel.isAuto = !hasSignal || own.some(({ isLoading }) => isLoading);
    }
  }

  #frame(): void {
    this.#isFrameDue = false;
    const state = this.#state;
    const { camera, channels } = state;
    const viewsUrl = `api/views?c=${state.leadingChannel}&t=${state.timepoint}`;
    const layout = this.#layoutAt(viewsUrl);
    const layers = layersOf(state, layout.outlines);
    this.#request(layers, state.info.fusion ? [viewsUrl] : []);
    this.#layers = layers.map((layer) => this.#load(layer));
    this.#adjustContrast();
    this.#picture.draw(camera, channels, this.#layers);
    this.#layout = layout;
    drawOutlines(find("#overlay"), state, layout);
    showScale(state);
    showPointer(state, this.#layers, layout.outlines);
    this.#updatePanel();
    this.#updateSeams(layout);
    const { pending, problem } = this.#downloads;
    showProblem(this.#server.problem ?? problem);
    find("#stage").classList.toggle("out-of-date", this.#picture.isOutOfDate);
    find("#status").textContent = `${pending > 0 ? `loading ${pending}    ` : ""}level ${camera.level}`;
    document.body.setAttribute("aria-busy", String(pending > 0));
    this.#address.writeSoon();
  }
}

try {
  new App(await downloadInfo());
} catch (error) {
  showProblem(error instanceof Error ? error.message : String(error));
  find("#retry").onclick = () => location.reload();
}
