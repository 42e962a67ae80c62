// What the thin CLI needs to find the command server. Every start loads this file.
import { homePath } from '../tools/home.js';

export const serverArgument = '__serve';

/** macOS allows 103 bytes, and Linux 107. Node would silently cut a longer path short. */
const maxSocketPathBytes = 103;

/** Undefined if there is to be no command server. */
export function commandSocket(env = process.env): string | undefined {
  const path = homePath('commands.sock');
  const isOff = /^(0|false)$/i.test(env.PAWL_COMMAND_SERVER ?? '');
  return isOff || Buffer.byteLength(path) > maxSocketPathBytes ? undefined : path;
}

/** The variables that Node, OpenSSL, gRPC or the C library read only as a process starts. */
export function startupEnvironment(): NodeJS.ProcessEnv {
  const names = Object.keys(process.env).filter((name) =>
    /^((NODE|OPENSSL|SSL_CERT|GRPC|LC|LD|DYLD|UV)_|(TZ|LANG|RES_OPTIONS|LOCALDOMAIN)$)/.test(name),
  );
  return Object.fromEntries(names.sort().map((name) => [name, process.env[name]]));
}
