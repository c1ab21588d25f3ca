// The messages of stage.proto as @grpc/proto-loader gives them, and what both ends of a connection share.
import { BlockList, isIP } from 'node:net';
import { fileURLToPath } from 'node:url';
import type { ChannelOptions, MethodDefinition } from '@grpc/grpc-js';
import { loadSync } from '@grpc/proto-loader';
import { TokenstepError } from '@tokenstep/core';
import { invalidArgument, type ChunkState } from '@tokenstep/core/authoring';

export { version as RELEASE } from '../package.json';

export const SERVICE_NAME = 'tokenstep.stage.v1.Stage';
export const SECRET_KEY = 'tokenstep-secret-bin';

export interface Description {
  readonly release: string;
  readonly freeBytes: number;
  readonly totalBytes: number;
  readonly isGpu: boolean;
}

export interface Open {
  readonly release: string;
  readonly name: string;
  readonly firstLayer: number;
  readonly endLayer: number;
  readonly taps: readonly number[];
  readonly contextLength?: number;
  readonly quantize?: string;
  readonly planHash: string;
}

export interface WireChunk {
  readonly tokens: readonly number[];
  readonly position: number;
  readonly earlierTokens: readonly number[];
  readonly variant?: number;
  readonly pages: readonly {
    readonly firstPage: number;
    readonly pages: readonly number[];
    readonly copyFrom?: number;
  }[];
  readonly state?: ChunkState;
  readonly carried: Uint8Array;
  readonly outputRows: number;
  readonly hidden: readonly { readonly layer: number; readonly rows: number }[];
}

export interface AddToVariant {
  readonly variant: number;
  readonly lowRanks: readonly {
    readonly weight: number;
    readonly rank: number;
    readonly scale: number;
    readonly down: Uint8Array;
    readonly up: Uint8Array;
  }[];
  readonly steerings: readonly { readonly layer: number; readonly vector: Uint8Array }[];
}

export interface SessionRequest {
  readonly id: number;
  readonly open?: Open;
  readonly run?: { readonly chunks: readonly WireChunk[]; readonly timesOperations?: boolean };
  readonly free?: { readonly group?: number; readonly numbers: readonly number[] };
  readonly addToVariant?: AddToVariant;
  readonly freeVariant?: { readonly variant: number };
}

export interface SessionResponse {
  readonly id: number;
  readonly failure?: { readonly code: string; readonly message: string };
  readonly opened?: {
    readonly checksums: readonly string[];
    readonly pageBytes: readonly number[];
    readonly stateBytes: number;
  };
  readonly ran?: {
    readonly carried: readonly Uint8Array[];
    readonly hidden: readonly Uint8Array[];
    readonly work: readonly number[];
    readonly busyMs: number;
  };
}

export type StageService = {
  readonly Describe: MethodDefinition<object, Description>;
  readonly Session: MethodDefinition<SessionRequest, SessionResponse>;
};

export function loadService(): StageService {
  const path = fileURLToPath(new URL('../proto/tokenstep/stage/v1/stage.proto', import.meta.url));
  return loadSync(path, { defaults: true, longs: String })[SERVICE_NAME] as unknown as StageService;
}

/** @param silenceMs - After about this long without an answer to a ping, the other end counts as gone. */
export function channelOptions(silenceMs: number): ChannelOptions {
  return {
    'grpc.keepalive_time_ms': Math.ceil(silenceMs / 2),
    'grpc.keepalive_timeout_ms': Math.ceil(silenceMs / 2),
    'grpc.enable_channelz': 0,
  };
}

export function bytesOf(floats: Float32Array = new Float32Array()): Uint8Array {
  return new Uint8Array(floats.buffer, floats.byteOffset, floats.byteLength);
}

/** A copy, since the bytes of a message need not be aligned. */
export function floatsOf(name: string, bytes: Uint8Array, count: number): Float32Array {
  if (bytes.length !== 4 * count) throw invalidArgument(`The size of ${name}`, `${4 * count} bytes`, bytes.length);
  return new Float32Array(new Uint8Array(bytes).buffer);
}

export function checkRelease(theirs: string, ours: string, who: string): void {
  if (theirs === ours) return;
  const problem = `${who} is of release ${theirs.slice(0, 40)}, and this is ${ours}`;
  throw new TokenstepError('BACKEND_MISMATCH', `${problem}: install the same version on both.`);
}

/** @param host - A name or an address, which for IPv6 may be in brackets. */
export function isLoopback(host: string): boolean {
  const address = host.replace(/^\[(.*)\]$/, '$1');
  const loopback = new BlockList();
  loopback.addSubnet('127.0.0.0', 8);
  loopback.addAddress('::1', 'ipv6');
  const version = isIP(address);
  return version === 0
    ? address.toLowerCase() === 'localhost'
    : loopback.check(address, version === 6 ? 'ipv6' : 'ipv4');
}

/** The option, or else the variable. The space around it is dropped, since one from a file often ends with a newline. */
export function readSecret(given: string | undefined): string | undefined {
  if (given !== undefined && typeof given !== 'string') throw invalidArgument('secret', 'a string', typeof given);
  const secret = (given ?? process.env.TOKENSTEP_STAGE_SECRET)?.trim();
  return secret === '' ? undefined : secret;
}
