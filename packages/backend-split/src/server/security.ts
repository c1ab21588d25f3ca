// Who may use a stage.
import { createHash, timingSafeEqual } from 'node:crypto';
import { createSecureContext } from 'node:tls';
import { ServerCredentials, ServerInterceptingCall, status, type ServerInterceptor } from '@grpc/grpc-js';
import { TokenstepError } from '@tokenstep/core';
import { invalidArgument } from '@tokenstep/core/authoring';
import { isLoopback, SECRET_KEY, SERVICE_NAME } from '../protocol';

const LEAST_SECRET_LENGTH = 16;

interface Transport {
  readonly tls?: { readonly cert: string | Uint8Array; readonly key: string | Uint8Array };
  readonly plainText?: boolean;
}

export function chooseSecurity(
  host: string,
  secret: string | undefined,
  { tls, plainText = false }: Transport,
): ServerCredentials {
  const refuse = (message: string, cause?: unknown): never => {
    throw new TokenstepError('INVALID_ARGUMENT', message, { cause });
  };
  if (typeof plainText !== 'boolean') throw invalidArgument('plainText', 'true or false', plainText);
  if (secret !== undefined && secret.length < LEAST_SECRET_LENGTH)
    refuse(`The secret is too easy to guess: use at least ${LEAST_SECRET_LENGTH} characters.`);
  if (tls && plainText) refuse('A stage cannot use both TLS and plain text: leave one of them out.');
  if (!isLoopback(host)) {
    if (secret === undefined) refuse(`A stage on ${host} needs a secret: set TOKENSTEP_STAGE_SECRET.`);
    if (!tls && !plainText)
      refuse(`A stage on ${host} needs TLS: give it a certificate and a key, or ask for plain text.`);
  }
  if (!tls) return ServerCredentials.createInsecure();
  try {
    const [cert, key] = [Buffer.from(tls.cert), Buffer.from(tls.key)];
    createSecureContext({ cert, key });
    return ServerCredentials.createSsl(null, [{ cert_chain: cert, private_key: key }]);
  } catch (cause) {
    return refuse(
      `The certificate and the key cannot be used (${(cause as Error).message}): give a matching pair, as PEM.`,
      cause,
    );
  }
}

/** Refuses a call before any of its messages is read. The health service is open to all. */
export function requireSecret(secret: string | undefined): ServerInterceptor {
  const hashOf = (value: string | Buffer): Buffer => createHash('sha256').update(value).digest();
  return ({ path }, call) =>
    new ServerInterceptingCall(call, {
      start: (next) =>
        next({
          onReceiveMetadata(metadata, accept) {
            const isOpen = secret === undefined || !path.startsWith(`/${SERVICE_NAME}/`);
            if (isOpen || timingSafeEqual(hashOf(secret), hashOf(metadata.get(SECRET_KEY).at(0) ?? '')))
              accept(metadata);
            else call.sendStatus({ code: status.UNAUTHENTICATED, details: 'The secret is missing or wrong.' });
          },
        }),
    });
}
