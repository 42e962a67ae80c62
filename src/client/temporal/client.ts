import {
  Client,
  Connection,
  defaultGrpcRetryOptions,
  isGrpcServiceError,
  makeGrpcRetryInterceptor,
} from '@temporalio/client';
import { DefaultFailureConverter, defaultPayloadConverter } from '@temporalio/common';
import { PawlError, transient } from '../../spec/errors.js';
import { payloadCodec } from './codec.js';
import type { TemporalSettings } from './settings.js';

// For a dynamic import, which would not see the names of a CommonJS package.
export { msToTs } from '@temporalio/common';

const grpcCodes = { cancelled: 1, deadline: 4, denied: 7, exhausted: 8, unavailable: 14, unauthenticated: 16 };

export function temporalClient({ address, namespace, tls, apiKey, metadata, keys }: TemporalSettings): Client {
  const retry = defaultGrpcRetryOptions({ maxAttempts: 3, initialIntervalMs: () => 100 });
  const connection = Connection.lazy({
    address,
    tls,
    apiKey,
    metadata,
    interceptors: [makeGrpcRetryInterceptor(retry)],
    // gRPC would back off for up to two minutes, and a waiting command should see a restarted server at once.
    channelArgs: { 'grpc.initial_reconnect_backoff_ms': 200, 'grpc.max_reconnect_backoff_ms': 1000 },
  });
  const dataConverter = {
    payloadConverter: defaultPayloadConverter,
    failureConverter: new DefaultFailureConverter({ encodeCommonAttributes: keys.length > 0 }),
    payloadCodecs: [payloadCodec(keys)],
  };
  return new Client({ connection, namespace, dataConverter });
}

function grpcCause(error: unknown): { code: number; details: string } | undefined {
  if (isGrpcServiceError(error)) return error;
  return error instanceof Error ? grpcCause(error.cause) : undefined;
}

/** While a workflow task is under way, Temporal holds one query for it, and turns the others away. */
export function isQueryBufferFull(error: unknown): boolean {
  return !!grpcCause(error)?.details.includes('query buffer is full');
}

/** Names the server and the fix for an SDK error, and returns any other unchanged. */
export function explainTemporalError(error: unknown, client: Client): unknown {
  for (let cause = error; cause instanceof Error; cause = cause.cause) if (cause instanceof PawlError) return cause;
  const server = `Temporal at ${(client.connection as Partial<Connection>).options?.address ?? 'the given address'}`;
  const grpc = grpcCause(error);
  if ((error as Error).name === 'NamespaceNotFoundError' || /^Namespace .* not found/.test(grpc?.details ?? '')) {
    return new PawlError('input', `${server} has no namespace "${client.options.namespace}"; check TEMPORAL_NAMESPACE`);
  }
  if (!grpc) return error;
  const details = grpc.details
    .replace(/^No connection established\. Last error: (Error: )?|\.? Resolution note:.*/gs, '')
    .trim();
  switch (grpc.code) {
    case grpcCodes.deadline:
      return new PawlError(transient, `${server} does not answer`);
    case grpcCodes.unavailable:
    case grpcCodes.cancelled:
      return new PawlError(transient, `cannot reach ${server}: ${details}`);
    case grpcCodes.denied:
    case grpcCodes.unauthenticated:
      return new PawlError(
        'refused',
        `${server} refused access: ${details}\n  Check TEMPORAL_API_KEY and TEMPORAL_NAMESPACE.`,
      );
    default:
      return new PawlError(grpc.code === grpcCodes.exhausted ? transient : 'failed', `${server}: ${details}`);
  }
}
