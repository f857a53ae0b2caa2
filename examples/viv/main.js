// Shows the middle slice of a dataset through Viv, fused on demand. Open the page with ?dataset=URL.
import { Deck, OrthographicView } from "@deck.gl/core";
import { MultiscaleImageLayer } from "@vivjs/layers";
import { getChannelStats, loadOmeZarrFromStore } from "@vivjs/loaders";
import { configureFetchers, fusedSource, openDataset, zarrStore } from "volfuse";

async function show(url) {
  configureFetchers({ threads: 2 });
  const source = await fusedSource(await openDataset(url), { channel: "all", block: [256, 256, 1] });
  const { data } = await loadOmeZarrFromStore(zarrStore(source));

  // Viv asks every level for the same z, so each gets it in its own slices.
  const loader = data.map((level, i) => {
    const scaled = ({ selection, ...rest }) => {
      const z = Math.min(level.shape[2] - 1, Math.floor(selection.z / source.levels[i].factors[2]));
      return { ...rest, selection: { ...selection, z } };
    };
    const getTile = (request) => level.getTile(scaled(request));
    const getRaster = (request) => level.getRaster(scaled(request));
    return Object.assign(Object.create(level), { getTile, getRaster });
  });

  const [width, height, depth] = source.size;
  const selections = source.channels.slice(0, 6).map((_, c) => ({ t: 0, c, z: Math.floor(depth / 2) }));
  const overviews = await Promise.all(selections.map((selection) => loader.at(-1).getRaster({ selection })));
  const layer = new MultiscaleImageLayer({
    loader,
    selections,
    dtype: loader[0].dtype,
    channelsVisible: selections.map(() => true),
    contrastLimits: overviews.map((overview) => [0, getChannelStats(overview.data).domain[1]]),
    colors: selections.map(({ c }) => source.channelColors[c].match(/../g).map((hex) => Number.parseInt(hex, 16))),
  });
  const zoom = Math.log2(Math.min(innerWidth / width, innerHeight / height));
  const initialViewState = { target: [width / 2, height / 2, 0], zoom };
  new Deck({ views: new OrthographicView(), controller: true, initialViewState, layers: [layer] });
}

show(new URLSearchParams(location.search).get("dataset") ?? "dataset.xml").catch((error) => {
  document.body.textContent = error.message;
});
