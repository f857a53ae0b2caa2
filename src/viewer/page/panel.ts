// The controls beside the picture. Names come from the dataset, and only ever enter the page as text.
import type { FusionInfo } from "../protocol.js";
import { PLANES } from "./camera.js";
import { addChannelPanel } from "./channel-panel.js";
import { commandFor } from "./command.js";
import { find, shortNumber } from "./dom.js";
import type { State } from "./state.js";

const COPIED_MS = 2000;

function describe({ info }: State): void {
  const { name, levels, dataType, voxelSize, unit } = info;
  document.title = `${name} – fuse view`;
  find("#name").textContent = name;
  const voxel = voxelSize.map((side) => shortNumber(side, 4)).join(" × ");
  find("#facts").textContent =
    `${levels[0].size.join(" × ")} voxels, ${dataType}${unit ? `\n${voxel} ${unit} each` : ""}`;
  const address = find<HTMLInputElement>("#zarr-url");
  address.value = new URL("fused.ome.zarr/", location.href).href;
  address.addEventListener("focus", () => address.select());
}

/** Returns a function that makes the command follow the picture. */
function wireCopy(state: State, fusion: FusionInfo): () => void {
  const [button, text] = [find("#copy"), find<HTMLTextAreaElement>("#command")];
  const label = button.textContent;
  const update = (): void => {
    const { first, last } = state.camera.inSight();
    const command = commandFor(fusion, state.fusion ?? fusion.type, first, last);
    if (command === text.value) return;
    text.value = command;
    button.textContent = label;
  };
  button.addEventListener("click", async () => {
    update();
    text.hidden = false;
    try {
      await navigator.clipboard.writeText(text.value);
      button.textContent = "Copied";
    } catch {
      // Browsers give the clipboard only to pages from localhost or HTTPS.
      text.select();
      button.textContent = document.execCommand("copy") ? "Copied" : "Press Ctrl-C to copy";
    }
    setTimeout(() => Object.assign(button, { textContent: label }), COPIED_MS);
  });
  return update;
}

/** Creates the controls, and returns a function that updates them. */
export function createPanel(state: State, onChange: () => void): () => void {
  const { camera, info } = state;
  const wire = (selector: string, event: string, use: (field: HTMLInputElement) => void): HTMLInputElement => {
    const field = find<HTMLInputElement>(selector);
    field.addEventListener(event, () => {
      use(field);
      onChange();
    });
    return field;
  };
  describe(state);
  const planes = PLANES.map((plane) => wire(`#plane-${plane}`, "click", () => Object.assign(camera, { plane })));
  wire("#fit", "click", () => camera.fit());
  const slice = wire("#slice", "input", ({ valueAsNumber }) => Object.assign(camera, { slice: valueAsNumber }));
  const time = wire("#time", "input", ({ valueAsNumber }) => state.setTimepoint(valueAsNumber));
  const outlines = wire("#outlines", "input", ({ checked }) => Object.assign(state, { showsOutlines: checked }));
  const registration = wire("#registration", "input", ({ checked }) =>
    Object.assign(state, { showsRegistration: checked }),
  );
  const fusion = wire("#fusion", "input", ({ value }) => Object.assign(state, { fusion: value }));
  fusion.append(...(info.fusion?.types ?? []).map((type) => new Option(type)));
  for (const type of info.fusion?.otherTypes ?? [])
    fusion.append(Object.assign(new Option(`${type}: start with --fusion ${type}`), { disabled: true }));
  const updateCommand = info.fusion && wireCopy(state, info.fusion);
  find("#fusion-section").hidden = !info.fusion;
  find("#time-row").hidden = info.timepoints.length === 1;
  const channels = state.channels.map((channel, i) => addChannelPanel(info.channels[i].name, channel, onChange));

  return () => {
    const depth = camera.axes[2];
    for (const [i, button] of planes.entries()) button.setAttribute("aria-pressed", String(PLANES[i] === camera.plane));
    Object.assign(slice, { max: camera.size[depth] - 1, value: camera.slice });
    find("#slice-axis").textContent = "xyz"[depth];
    find("#slice-value").textContent = `${camera.slice} / ${camera.size[depth] - 1}`;
    Object.assign(time, { max: info.timepoints.length - 1, value: state.timepoint });
    find("#time-value").textContent = String(info.timepoints[state.timepoint]);
    fusion.value = state.fusion ?? "";
    updateCommand?.();
    outlines.checked = state.showsOutlines;
    registration.checked = state.showsRegistration;
    Object.assign(find("#registration-note"), {
      hidden: !state.showsRegistration,
      textContent: `Showing channel ${info.channels[state.leadingChannel].name}. Doubled structures in an overlap mean bad registration.`,
    });
    for (const update of channels) update();
  };
}
