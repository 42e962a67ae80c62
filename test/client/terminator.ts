import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { connect, createSecureServer, type Http2Session, type SecureServerOptions } from 'node:http2';
import type { AddressInfo } from 'node:net';
import { join } from 'node:path';
import { quickKey } from '../support/certificates.js';
import { output } from '../support/index.js';

/** Ends TLS in front of a Temporal server, as an ingress does, and turns away calls without the API key. */
export async function startTerminator(upstream: string, tls: SecureServerOptions, apiKey: string) {
  const back = connect(`http://${upstream}`).on('error', () => undefined);
  const sessions = new Set<Http2Session>([back]);
  const server = createSecureServer(tls).on('session', (session) => sessions.add(session));
  server.on('stream', (stream, headers) => {
    stream.on('error', () => undefined);
    if (headers.authorization !== `Bearer ${apiKey}`) {
      const refusal = { 'content-type': 'application/grpc', 'grpc-status': 16, 'grpc-message': 'bad key' };
      return stream.respond(refusal, { endStream: true });
    }
    const call = back.request({ ...headers, ':scheme': 'http' }).on('error', () => stream.destroy());
    let trailers = {};
    call.on('trailers', (received) => (trailers = received));
    call.on('response', (response) => {
      if (stream.destroyed) return;
      if ('grpc-status' in response) return stream.respond(response, { endStream: true });
      stream.respond(response, { waitForTrailers: true });
      call.pipe(stream.on('wantTrailers', () => stream.sendTrailers(trailers)));
    });
    stream.on('close', () => call.close(8)).pipe(call);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const close = () => {
    for (const session of sessions) session.destroy();
    server.close();
  };
  return { address: `127.0.0.1:${(server.address() as AddressInfo).port}`, close };
}

/** A certificate that `authority` signs. The worker's TLS library refuses an authority's own as a server's. */
export async function issue(dir: string, name: string, authority: { certFile: string; keyFile: string }) {
  const [certFile, keyFile] = [join(dir, `${name}.crt`), join(dir, `${name}.key`)];
  await output('openssl', [
    ...['req', '-x509', '-newkey', ...quickKey, '-nodes', '-subj', `/CN=${name}`],
    ...['-addext', `subjectAltName=DNS:${name}`, '-addext', 'basicConstraints=critical,CA:FALSE'],
    ...['-CA', authority.certFile, '-CAkey', authority.keyFile, '-keyout', keyFile, '-out', certFile],
  ]);
  return { certFile, keyFile, cert: readFileSync(certFile), key: readFileSync(keyFile) };
}
