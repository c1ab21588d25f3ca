import { Client, credentials } from '@grpc/grpc-js';
import { openModel, PlanCutter } from '@tokenstep/models';
import { onTestFinished } from 'vitest';
import { loadService, RELEASE, type Open, type SessionResponse } from '../src/protocol';
import { planHash } from '../src/stage';

const { path, requestSerialize, responseDeserialize } = loadService().Session;

export const encode = (request: object) => requestSerialize({ id: 1, ...request });

/** The plan of all the layers but the first, which takes rows as well as tokens. */
export async function laterLayers(source: string) {
  const { plan, info } = await openModel(source);
  return {
    plan: new PlanCutter(plan, info.contextLength).stage({ first: 1, end: info.layers }).plan,
    end: info.layers,
  };
}

/** A driver that sends whatever bytes it is given. */
export class RawSession {
  private readonly stream;
  private readonly responses: AsyncIterator<SessionResponse>;

  constructor(address: string) {
    const client = new Client(address, credentials.createInsecure());
    this.stream = client
      .makeBidiStreamRequest(path, (bytes: Buffer) => bytes, responseDeserialize)
      .on('error', () => undefined);
    this.responses = this.stream[Symbol.asyncIterator]();
    onTestFinished(() => (this.stream.cancel(), client.close()));
  }

  async open(source: string, changes: Partial<Open> = {}) {
    const { plan, end } = await laterLayers(source);
    const open = { release: RELEASE, name: 'raw', firstLayer: 1, endLayer: end, planHash: planHash(plan), ...changes };
    return this.call(encode({ open }));
  }

  /** Rejects if the stage ends the session. */
  async call(...messages: Buffer[]): Promise<SessionResponse> {
    for (const message of messages) this.stream.write(message);
    const { done, value } = await this.responses.next();
    if (done) throw new Error('The session has ended.');
    return value;
  }
}
