// The memory that one thread spends on transfers. The budget counts it, and chooses among these.
import { MIB } from "../../base/format.js";

export interface TransferLimits {
  /** The bytes for concurrent loads of remote chunks, beyond the first load. */
  readonly loadBytes: number;
  /** The bytes for what has been written and not yet confirmed. */
  readonly uploadBytes: number;
}

/** With chunks of 128³ uint16, these limits allow 8, 4 and 2 concurrent loads. */
export const FULL_TRANSFER_LIMITS: TransferLimits = { loadBytes: 128 * MIB, uploadBytes: 32 * MIB };
export const DEFAULT_TRANSFER_LIMITS: TransferLimits = { loadBytes: 56 * MIB, uploadBytes: 32 * MIB };
export const LEAN_TRANSFER_LIMITS: TransferLimits = { loadBytes: 18 * MIB, uploadBytes: 12 * MIB };

/** The memory of the HTTP, TLS and AWS code, of the connections, and of what is kept of opened objects. */
export const CLIENT_BYTES = 20 * MIB;

let current = DEFAULT_TRANSFER_LIMITS;

export function transferLimits(): TransferLimits {
  return current;
}

export function setTransferLimits(chosen: TransferLimits): void {
  current = chosen;
}
