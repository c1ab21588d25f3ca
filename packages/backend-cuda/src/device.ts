/** A GPU that the driver sees. */
export interface CudaDevice {
  /** What to pass as `device`. `CUDA_VISIBLE_DEVICES` changes the numbering. */
  readonly index: number;
  /** Such as `'NVIDIA H100 80GB HBM3'`. */
  readonly name: string;
  /** Such as `'9.0'`. The backend needs 7.5 or later. */
  readonly computeCapability: string;
  /** How many streaming multiprocessors it has. */
  readonly multiprocessors: number;
  /** All of its memory. */
  readonly memoryBytes: number;
  /** The peak bandwidth of its memory, which bounds the speed of decoding. */
  readonly bytesPerSecond: number;
}
