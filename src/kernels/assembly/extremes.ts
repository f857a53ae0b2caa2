// Projects a stack of unsigned voxels onto its first plane.

/** It may write up to 15 bytes into the second plane, and read as many past the last. */
export function projectExtremes(stack: usize, planeBytes: i32, planes: i32, voxelBytes: i32, takesLeast: bool): void {
  // The least value is the complement of the largest complement.
  const flip = i8x16.splat(takesLeast ? -1 : 0);
  for (let at = stack, end = stack + planeBytes; at < end; at += 16) {
    let most = i8x16.splat(0);
    for (let plane = 0, from = at; plane < planes; plane++, from += planeBytes) {
      const values = v128.xor(v128.load(from), flip);
      most = voxelBytes === 1 ? i8x16.max_u(most, values) : i16x8.max_u(most, values);
    }
    v128.store(at, v128.xor(most, flip));
  }
}
