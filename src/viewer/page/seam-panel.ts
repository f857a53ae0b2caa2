// The list of the tiles that a registration could not place, and of its worst seams.
import type { Layout, Shape } from "../protocol.js";
import { find } from "./dom.js";
import { UNPLACED_COLOR } from "./outlines.js";
import { cornersOf, middleOf } from "./shapes.js";
import type { State } from "./state.js";

const MOST_LISTED = 8;
/** The share of the screen that a shape takes after a jump to it. */
const FILLED = 0.8;

function jumpTo(state: State, shape: Shape): void {
  const { camera, info } = state;
  const corners = cornersOf(shape);
  camera.moveTo(middleOf(corners));
  const scales = [0, 1].map((i) => {
    const along = corners.map((corner) => corner[camera.axes[i]] * info.voxelSize[camera.axes[i]]);
    return camera.extent[i] / (Math.max(...along) - Math.min(...along));
  });
  camera.zoom((FILLED * Math.min(...scales)) / camera.scale);
  state.showsOutlines = true;
}

/** Returns a function that updates the list. */
export function createSeamPanel(state: State, onChange: () => void): (layout: Layout) => void {
  const buttonFor = (shape: Shape, color: string, verdict: string, names: string): HTMLElement => {
    const button = find("button", find<HTMLTemplateElement>("#seam").content).cloneNode(true) as HTMLElement;
    button.style.borderLeftColor = color;
    find(".verdict", button).textContent = verdict;
    find(".tiles", button).textContent = names;
    button.onclick = () => {
      jumpTo(state, shape);
      onChange();
    };
    return button;
  };
  let shown: Layout | undefined;
  return (layout) => {
    if (layout === shown) return;
    shown = layout;
    const { outlines, seams } = layout;
    const unplaced = outlines.filter(({ isUnplaced }) => isUnplaced).slice(0, MOST_LISTED);
    const buttons = [
      ...unplaced.map((outline) => buttonFor(outline, UNPLACED_COLOR, "no link", outline.name)),
      ...seams.slice(0, MOST_LISTED).map((seam) => {
        const names = seam.views.map((index) => outlines[index].name).join(" and ");
        return buttonFor(seam, seam.color, seam.residual.toFixed(2), names);
      }),
    ];
    find("#seams").replaceChildren(...buttons);
    find("#seam-section").hidden = buttons.length === 0;
  };
}
