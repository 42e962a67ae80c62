import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { output } from './process.js';

/** Most users have RSA keys, but one takes a third of a second to make. */
export const quickKey = ['ec', '-pkeyopt', 'ec_paramgen_curve:P-256'];

/** A self-signed certificate, which is its own authority. `names` are such as `IP:127.0.0.1` or `DNS:example.test`. */
export async function selfSigned(dir: string, name: string, names: string[], key = ['rsa:2048']) {
  const [certFile, keyFile] = [join(dir, `${name}.crt`), join(dir, `${name}.key`)];
  await output('openssl', [
    ...['req', '-x509', '-newkey', ...key, '-nodes', '-days', '2', '-subj', `/CN=${name}`],
    ...['-addext', `subjectAltName=${names.join()}`, '-keyout', keyFile, '-out', certFile],
  ]);
  return { certFile, keyFile, cert: readFileSync(certFile), key: readFileSync(keyFile) };
}

/** A server's certificate from an intermediate authority, whose root nobody is given. `cert` holds the chain. */
export async function fromIntermediate(dir: string, names: string[]) {
  const issue = async (name: string, issuer: { certFile: string; keyFile: string }, extensions: string[]) => {
    const [certFile, keyFile] = [join(dir, `${name}.crt`), join(dir, `${name}.key`)];
    await output('openssl', [
      ...['req', '-x509', '-newkey', 'rsa:2048', '-nodes', '-days', '2', '-subj', `/CN=${name}`],
      ...['-CA', issuer.certFile, '-CAkey', issuer.keyFile, '-keyout', keyFile, '-out', certFile],
      ...extensions.flatMap((extension) => ['-addext', extension]),
    ]);
    return { certFile, keyFile, cert: readFileSync(certFile), key: readFileSync(keyFile) };
  };
  const root = await selfSigned(dir, 'root', ['DNS:root.test']);
  const authority = await issue('intermediate', root, ['basicConstraints=critical,CA:TRUE']);
  const leaf = await issue('leaf', authority, ['basicConstraints=CA:FALSE', `subjectAltName=${names.join()}`]);
  return { authority, key: leaf.key, cert: Buffer.concat([leaf.cert, authority.cert]) };
}
