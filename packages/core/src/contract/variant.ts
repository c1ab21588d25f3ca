/** What makes a variant of a model. All of it is applied together. */
export interface AdaptOptions {
  /** One LoRA adapter or several: a PEFT folder, a llama.cpp GGUF adapter, or either on the hub, as `load` names it. */
  lora?: string | Lora | readonly (string | Lora)[];
  /** Vectors to add to the residual stream. */
  steer?: readonly (SteeringVector | ControlVectorFile)[];
  /** Stops the download or the reading, which then rejects with the signal's reason. */
  signal?: AbortSignal;
}

/** A LoRA adapter, and how much of it to apply. */
export interface Lora {
  /** Its folder, its file or its name on the hub. */
  readonly source: string;
  /** What its changes are multiplied by. Default: 1. */
  readonly scale?: number;
}

/** A vector that is added to every row's hidden state at one layer. */
export interface SteeringVector {
  /** As for `sequence.hidden`: 0 is the embeddings, and n the residual stream after n layers. */
  readonly layer: number;
  /** It has `info.hiddenSize` elements. */
  readonly vector: ArrayLike<number>;
  /** What it is multiplied by. Default: 1. */
  readonly scale?: number;
}

/** A control vector of llama.cpp's: a GGUF file with a direction for each of some layers. */
export interface ControlVectorFile {
  /** Its file, or its name on the hub. */
  readonly source: string;
  /** What each direction is multiplied by. Default: 1. */
  readonly scale?: number;
  /** The layers to steer, numbered as for a vector. Default: all that the file has. */
  readonly layers?: readonly number[];
}
