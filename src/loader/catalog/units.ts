/** A unit of length, by its name in OME-Zarr. */
export interface Unit {
  readonly name: string;
  readonly symbol: string;
  readonly nanometers: number;
}

const UNITS: readonly (Unit & { readonly spellings: RegExp })[] = [
  { name: "picometer", symbol: "pm", nanometers: 1e-3, spellings: /^(pm|picomet(er|re)s?)$/ },
  { name: "angstrom", symbol: "Å", nanometers: 0.1, spellings: /^(å|[aå]ngstr[oö]ms?)$/ },
  { name: "nanometer", symbol: "nm", nanometers: 1, spellings: /^(nm|nanomet(er|re)s?)$/ },
  // The last ones are µm after a wrong conversion between encodings, and as ImageJ and Python escape it.
  {
    name: "micrometer",
    symbol: "um",
    nanometers: 1e3,
    spellings: /^(microns?|micromet(er|re)s?|([uµμ?\ufffd]|âµ|\\u00b5|(\\xc2)?\\xb5)m)$/,
  },
  { name: "millimeter", symbol: "mm", nanometers: 1e6, spellings: /^(mm|millimet(er|re)s?)$/ },
  { name: "centimeter", symbol: "cm", nanometers: 1e7, spellings: /^(cm|centimet(er|re)s?)$/ },
  { name: "inch", symbol: "in", nanometers: 2.54e7, spellings: /^(in|inch(es)?)$/ },
  { name: "meter", symbol: "m", nanometers: 1e9, spellings: /^(m|met(er|re)s?)$/ },
];

/** Undefined for "pixel" and whatever else is no length. */
export function parseUnit(text: string | undefined): Unit | undefined {
  const spelled = text?.trim().toLowerCase() ?? "";
  return UNITS.find(({ spellings }) => spellings.test(spelled));
}
