import { type ClientConnectConfig, loadClientConnectConfig } from '@temporalio/envconfig';
import { messageOf, PawlError } from '../../spec/errors.js';
import { encryptionKeys, type Key } from './codec.js';

export interface TemporalSettings extends Pick<ClientConnectConfig['connectionOptions'], 'tls' | 'metadata'> {
  /** Undefined when neither the environment nor a profile names a server. */
  address?: string;
  namespace: string;
  apiKey?: string;
  keys: Key[];
}

/** Reads Temporal's standard variables and config profiles. An empty variable counts as unset. */
export function temporalSettings(env = process.env): TemporalSettings {
  const keys = encryptionKeys(env);
  try {
    const { connectionOptions, namespace = 'default' } = loadProfile(env);
    const { address, tls, apiKey, metadata } = connectionOptions;
    if (address?.includes('://')) throw new Error('the address must be HOST:PORT; for TLS, set TEMPORAL_TLS=true');
    // Falling back to the background server would run a rollout locally that was meant for a shared server.
    if (!address && (tls || apiKey)) throw new Error('TLS or an API key is set, but TEMPORAL_ADDRESS is not');
    return { address, namespace, tls, apiKey, metadata, keys };
  } catch (error) {
    // The later lines of a TOML error quote the file, which may hold an API key.
    throw new PawlError('input', `Temporal's settings: ${messageOf(error).split('\n')[0]}`);
  }
}

function loadProfile(env: NodeJS.ProcessEnv): ClientConnectConfig {
  const nonEmpty = Object.entries(env).filter(([, value]) => value);
  const overrideEnvVars = Object.fromEntries(nonEmpty) as Record<string, string>;
  try {
    return loadClientConnectConfig({ overrideEnvVars });
  } catch (error) {
    // envconfig throws a TypeError on a config file that has no profile.
    if (!(error instanceof TypeError) || !error.message.includes("(reading 'default')")) throw error;
    return loadClientConnectConfig({ overrideEnvVars, disableFile: true });
  }
}
