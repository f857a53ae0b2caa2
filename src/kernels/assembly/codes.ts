// The numbers by which the wrappers in ../codes.ts name things.

export enum Type {
  Uint8,
  Uint16,
  Int16,
  Uint32,
  Float32,
  Int8,
  Int32,
  Float64,
}

export enum Fusion {
  Blend,
  Average,
  Max,
  First,
  Last,
  Closest,
  Content,
  BlendContent,
  /** The result is 1 wherever a view covers. */
  Mask,
}

export enum Sampler {
  /** The output grid steps by whole voxels, and takes the nearest. */
  Copy,
  Translation,
  Affine,
  /** Affine sampling of values that may be NaN. */
  GuardedAffine,
  /** Affine sampling that takes the nearest voxel. */
  Nearest,
}
