import { reportPlan as reportOfSettings } from "../../src/fusion/plan/report.js";
import { resolveSettings } from "../../src/fusion/plan/settings.js";
import type { TypedOptions } from "../../src/options/options.js";

/** What `fuse plan` reports for these options. */
export async function reportPlan(options: TypedOptions) {
  return reportOfSettings(resolveSettings(options));
}
