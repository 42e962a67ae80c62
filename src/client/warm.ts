// For a process that runs many commands: importing this loads what they need.
import { forgetRevisionSecrets } from '../release/revision/read-secrets.js';
import { forgetBlobs } from '../release/store/content.js';
import { forgetNodeLabels } from '../rollout/observe/zones.js';
import './apply.js';
import './stack/check.js';
import './stack/seal.js';
import './staging.js';
import './temporal/connection.js';
import './temporal/start.js';

/** The next command may use other credentials, and must read what is in the cluster by then. */
export function forgetClusters(): void {
  forgetBlobs();
  forgetNodeLabels();
  forgetRevisionSecrets();
}
