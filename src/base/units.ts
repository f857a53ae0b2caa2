/** A unit of length, by its name in OME-Zarr and its symbol in OME-XML. */
export interface Unit {
  readonly name: string;
  readonly symbol: string;
  readonly nanometers: number;
}

const METRIC_PREFIXES =
  "yocto y -24, zepto z -21, atto a -18, femto f -15, pico p -12, nano n -9, micro u -6, milli m -3, centi c -2, " +
  "deci d -1, deca da 1, hecto h 2, kilo k 3, mega M 6, giga G 9, tera T 12, peta P 15, exa E 18, zetta Z 21, yotta Y 24";
const INCH = 2.54e7;
const UNITS: readonly Unit[] = [
  ...METRIC_PREFIXES.split(", ").map((entry) => {
    const [prefix, letter, power] = entry.split(" ");
    return { name: `${prefix}meter`, symbol: `${letter}m`, nanometers: Number(`1e${Number(power) + 9}`) };
  }),
  { name: "meter", symbol: "m", nanometers: 1e9 },
  { name: "angstrom", symbol: "Å", nanometers: 0.1 },
  { name: "thou", symbol: "thou", nanometers: INCH / 1000 },
  { name: "point", symbol: "pt", nanometers: INCH / 72 },
  { name: "line", symbol: "li", nanometers: INCH / 12 },
  { name: "inch", symbol: "in", nanometers: INCH },
  { name: "foot", symbol: "ft", nanometers: 12 * INCH },
  { name: "yard", symbol: "yd", nanometers: 36 * INCH },
  { name: "mile", symbol: "mi", nanometers: 63_360 * INCH },
  { name: "astronomical unit", symbol: "ua", nanometers: 1.495978707e20 },
  { name: "light year", symbol: "ly", nanometers: 9.4607304725808e24 },
  { name: "parsec", symbol: "pc", nanometers: 3.0856775814913673e25 },
];
const BY_SPELLING = new Map(UNITS.flatMap((unit) => [unit.name, unit.symbol].map((text) => [text, unit] as const)));

function usualSpelling(text: string): string {
  // The last ones are µm after a wrong conversion between encodings, and as ImageJ and Python escape it.
  if (/^(microns?|([µμ?\ufffd]|âµ|\\u00b5|(\\xc2)?\\xb5)m)$/.test(text)) return "um";
  return /^(å|[aå]ngstr[oö]ms?)$/.test(text)
    ? "angstrom"
    : text.replace(/met(er|re)s?$/, "meter").replace("inches", "inch");
}

/** Returns undefined for "pixel" and whatever else is no length. Letter case counts only between Mm and mm, and the like. */
export function parseUnit(text: string | undefined): Unit | undefined {
  const written = text?.trim() ?? "";
  return BY_SPELLING.get(written) ?? BY_SPELLING.get(usualSpelling(written.toLowerCase()));
}

/** How many of `to` make one `from`; 1 where either is no known length. */
export function unitRatio(from: string | undefined, to: string | undefined): number {
  const [a, b] = [parseUnit(from), parseUnit(to)];
  return a && b ? a.nanometers / b.nanometers : 1;
}

/** Whether microscopy's programs know a unit. */
export function isUsualUnit({ symbol }: Unit): boolean {
  return ["pm", "Å", "nm", "um", "mm", "cm", "in", "m"].includes(symbol);
}
