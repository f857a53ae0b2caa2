/** A page only reads. */
export const bucketWriter = undefined;
