import { checkOptionNames, invalidArgument } from '@tokenstep/core/authoring';
import { isLoopback, readSecret } from '../protocol';

/** How to reach a stage. */
export interface RemoteOptions {
  /** The secret that the stage was started with. Default: the variable `TOKENSTEP_STAGE_SECRET`. */
  secret?: string;
  /** The certificates to trust for TLS, as PEM. Default: Node's own. */
  ca?: string | Uint8Array;
  /** Does without TLS, so that the secret and the text can be read on the way. Default: only on loopback, with no `ca`. */
  plainText?: boolean;
}

/** A stage in another process. Nothing is connected until a model is loaded. */
export interface Remote {
  /** Its host and port. */
  readonly address: string;
}

/** The settings are private fields, so that logging a stage does not print the secret. */
export class RemoteAddress implements Remote {
  readonly #settings: RemoteOptions;

  constructor(
    readonly address: string,
    settings: RemoteOptions,
  ) {
    this.#settings = settings;
  }

  settings(): RemoteOptions {
    return this.#settings;
  }
}

/** Names a stage that `tokenstep stage` or {@link serveStage} serves, as `'host:port'`. */
export function remote(address: string, options: RemoteOptions = {}): Remote {
  checkOptionNames('remote', options, { secret: true, ca: true, plainText: true });
  const [, host = '', port = ''] = /^([\w.-]+|\[[\da-f:.]+\]):(\d{1,5})$/i.exec(address) ?? [];
  if (!(Number(port) >= 1 && Number(port) <= 65_535))
    throw invalidArgument('address', "a host and a port, such as '10.0.0.2:7001'", address);
  const { ca, plainText = isLoopback(host) && ca === undefined } = options;
  if (typeof plainText !== 'boolean') throw invalidArgument('plainText', 'true or false', plainText);
  if (plainText && ca !== undefined) throw invalidArgument('plainText', 'left out if there is a ca', plainText);
  if (ca !== undefined && !Buffer.from(ca).includes('-----BEGIN CERTIFICATE-----'))
    throw invalidArgument('ca', "the contents of a certificate's PEM file", typeof ca);
  return new RemoteAddress(address, { secret: readSecret(options.secret), ca, plainText });
}
