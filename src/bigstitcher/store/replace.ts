import { randomBytes } from "node:crypto";
import { folderOf, nameOf, within } from "../../storage/location.js";
import { makeFolder, removeFile, writeWhole } from "../../storage/writes.js";

/** Writes a small file whole, outside any run. It gets the permissions of `model`, by default the file that it replaces. */
export async function replaceFile(
  location: string,
  content: string | Uint8Array,
  durable = false,
  model = location,
): Promise<void> {
  const folder = folderOf(location);
  const temporary = within(folder, `.${nameOf(location)}.${randomBytes(6).toString("hex")}.tmp`);
  await makeFolder(folder);
  await writeWhole(location, temporary, content, durable, model).catch(async (error: unknown) => {
    await removeFile(temporary).catch(() => {});
    throw error;
  });
}
