// What the format of a file that holds images must offer.

import type { Catalog } from "../catalog/catalog.js";
import type { Input } from "../catalog/input.js";
import type { StoredImage } from "./stored-image.js";

export interface ImageFormat {
  /** `fuse info` shows it. */
  readonly name: string;
  /** The file names that count as tiles when a folder is the input. */
  readonly tileNames?: RegExp;
  /** Tells the format from the first 4 KiB, because people rename files. */
  detect(head: Buffer): boolean;
  /** Describes the images without reading voxels. Undefined means that the file is of another format after all. */
  open(path: string): Promise<StoredImage[] | undefined>;
  /** Set if the readers behind BigStitcher number its images in several ways, of which an XML does not say which. */
  numberings?(path: string): Promise<StoredImage[][]>;
  /** Set if the file says more than its images do, such as their angles and scenes. */
  openAsInput?(input: Input): Promise<Catalog>;
}
