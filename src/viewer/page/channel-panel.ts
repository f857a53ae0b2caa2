import { find, shortNumber } from "./dom.js";
import type { ChannelState } from "./state.js";

/** Adds the controls of one channel, and returns a function that updates them. */
export function addChannelPanel(name: string, channel: ChannelState, onChange: () => void): () => void {
  const panel = find(".channel", find<HTMLTemplateElement>("#channel").content).cloneNode(true) as HTMLElement;
  find("#channels").append(panel);
  Object.assign(find(".name", panel), { textContent: name, title: name });
  const input = (selector: string, use: (field: HTMLInputElement) => void): HTMLInputElement => {
    const field = find<HTMLInputElement>(selector, panel);
    field.addEventListener(field.type === "button" ? "click" : "input", () => {
      use(field);
      onChange();
    });
    return field;
  };
  const shown = input(".shown", ({ checked }) => Object.assign(channel, { isShown: checked }));
  const color = input(".color", ({ value }) => Object.assign(channel, { color: value }));
  input(".auto", () => Object.assign(channel, { isAuto: true }));
  const limits = (["low", "high"] as const).map((end) => {
    const set = ({ valueAsNumber }: HTMLInputElement): void => {
      if (Number.isFinite(valueAsNumber)) Object.assign(channel, { [end]: valueAsNumber, isAuto: false });
    };
    return { end, slider: input(`.${end}`, set), number: input(`.${end}-value`, set) };
  });
  return () => {
    shown.checked = channel.isShown;
    color.value = channel.color;
    shown.style.accentColor = channel.color;
    const { low, high, span } = channel;
    if (low < span[0] || high > span[1]) channel.span = [Math.min(low, span[0]), Math.max(2 * high - low, span[1])];
    for (const { end, slider, number } of limits) {
      Object.assign(slider, { min: channel.span[0], max: channel.span[1], value: channel[end] });
      if (number !== document.activeElement) number.value = shortNumber(channel[end], 4);
    }
  };
}
