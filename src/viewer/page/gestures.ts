// Handles the mouse, fingers and the keys.
import type { State } from "./state.js";

const PAN_PIXELS = 80;
const ZOOM_STEP = Math.SQRT2;
/** About one notch of a wheel. Touchpads send many small steps. */
const NOTCH = 100;

function keyActions(state: State): Map<string, () => unknown> {
  const { camera, channels, info } = state;
  const zoomIn = (): void => camera.zoom(ZOOM_STEP);
  const actions: Record<string, () => unknown> = {
    ArrowLeft: () => camera.pan(-PAN_PIXELS, 0),
    ArrowRight: () => camera.pan(PAN_PIXELS, 0),
    ArrowUp: () => camera.pan(0, -PAN_PIXELS),
    ArrowDown: () => camera.pan(0, PAN_PIXELS),
    "+": zoomIn,
    "=": zoomIn,
    "-": () => camera.zoom(1 / ZOOM_STEP),
    ",": () => camera.scroll(-1),
    ".": () => camera.scroll(1),
    PageUp: () => camera.scroll(-10),
    PageDown: () => camera.scroll(10),
    z: () => Object.assign(camera, { plane: "xy" }),
    y: () => Object.assign(camera, { plane: "xz" }),
    x: () => Object.assign(camera, { plane: "yz" }),
    "[": () => state.setTimepoint(state.timepoint - 1),
    "]": () => state.setTimepoint(state.timepoint + 1),
    f: () => camera.fit(),
    a: () => channels.map((channel) => Object.assign(channel, { isAuto: true })),
  };
  if (info.fusion) {
    actions.o = () => Object.assign(state, { showsOutlines: !state.showsOutlines });
    actions.r = () => Object.assign(state, { showsRegistration: !state.showsRegistration });
  }
  for (const [i, channel] of channels.entries())
    actions[i + 1] = () => Object.assign(channel, { isShown: !channel.isShown });
  return new Map(Object.entries(actions));
}

/** Fields keep the keys that they use themselves. */
function isForField({ target, key }: KeyboardEvent): boolean {
  if (target instanceof HTMLSelectElement || (target instanceof HTMLInputElement && target.type === "range"))
    return /^(Arrow|Page)/.test(key);
  return (
    target instanceof HTMLTextAreaElement || (target instanceof HTMLInputElement && /number|text/.test(target.type))
  );
}

/** `onPoint` is called when only the pointer has moved. */
export function followGestures(surface: HTMLElement, state: State, onChange: () => void, onPoint: () => void): void {
  const { camera } = state;
  const actions = keyActions(state);
  const placeOf = ({ clientX, clientY }: MouseEvent): [number, number] => {
    const { left, top } = surface.getBoundingClientRect();
    return [clientX - left, clientY - top];
  };
  let scrolled = 0;
  addEventListener("keydown", (event) => {
    const action = actions.get(event.key);
    // AltGr, which many layouts need for brackets, counts as Ctrl and Alt together.
    if (!action || event.metaKey || event.ctrlKey !== event.altKey || isForField(event)) return;
    event.preventDefault();
    action();
    onChange();
  });
  /** The mouse while its button is down, or the fingers. */
  const pressed = new Map<number, [number, number]>();
  const grip = (): { middle: number[]; spread: number } => {
    const [a, b = a] = pressed.values();
    return { middle: [0, 1].map((i) => (a[i] + b[i]) / 2), spread: Math.hypot(a[0] - b[0], a[1] - b[1]) };
  };
  surface.addEventListener("pointerdown", (event) => {
    state.pointer = placeOf(event);
    onPoint();
    if (event.button !== 0) return;
    pressed.set(event.pointerId, state.pointer);
    surface.setPointerCapture(event.pointerId);
  });
  surface.addEventListener("lostpointercapture", ({ pointerId }) => pressed.delete(pointerId));
  surface.addEventListener("pointermove", (event) => {
    if (event.isPrimary) state.pointer = placeOf(event);
    if (!pressed.has(event.pointerId)) return onPoint();
    const before = grip();
    pressed.set(event.pointerId, placeOf(event));
    const now = grip();
    if (before.spread > 0 && now.spread > 0) camera.zoom(now.spread / before.spread, before.middle);
    camera.pan(before.middle[0] - now.middle[0], before.middle[1] - now.middle[1]);
    onChange();
  });
  surface.addEventListener("pointerleave", ({ pointerType }) => {
    // What a finger has touched stays in the read-out.
    if (pointerType === "touch") return;
    state.pointer = undefined;
    onPoint();
  });
  surface.addEventListener("dblclick", (event) => {
    camera.moveTo(camera.pointAt(placeOf(event)));
    onChange();
  });
  const turn = (event: WheelEvent): void => {
    event.preventDefault();
    // With Shift, some systems turn the wheel sideways. Firefox counts in lines, three to a notch.
    const delta = (event.deltaY || event.deltaX) * (event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : NOTCH / 3);
    if (event.shiftKey) {
      scrolled += Math.max(-1, Math.min(1, (2 * delta) / NOTCH));
      camera.scroll(Math.trunc(scrolled));
      scrolled %= 1;
    } else {
      // A pinch on a touchpad comes as a wheel with Ctrl, in steps that make up the fingers' own factor.
      const isPinch = event.ctrlKey && Math.abs(delta) < NOTCH / 2;
      camera.zoom(isPinch ? Math.exp(-delta / NOTCH) : ZOOM_STEP ** (-delta / NOTCH), placeOf(event));
    }
    onChange();
  };
  surface.addEventListener("wheel", turn, { passive: false });
}
