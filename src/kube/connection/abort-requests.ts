import type { ClientRequest } from 'node:http';

const inFlight = new WeakMap<AbortSignal, Set<ClientRequest>>();

/** Like the `signal` option of `http.request`, but with one listener for each signal, not a dozen for each request. */
export function abortWith(signal: AbortSignal, request: ClientRequest): void {
  const requests = inFlight.get(signal) ?? listenTo(signal);
  requests.add(request);
  request.on('close', () => requests.delete(request));
}

function listenTo(signal: AbortSignal): Set<ClientRequest> {
  const requests = new Set<ClientRequest>();
  inFlight.set(signal, requests);
  signal.addEventListener('abort', () => {
    for (const request of requests) request.destroy(new Error('aborted'));
  });
  return requests;
}
