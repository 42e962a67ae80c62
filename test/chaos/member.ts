// The application that chaos runs upgrade. Its pods share one folder, which holds their journal, says who is up and who
// leads, and lets the run make a pod fall behind.
import { chmodSync } from 'node:fs';
import { sandboxImages } from '../support/images.js';
import { writeFile } from '../support/scratch.js';

/**
 * A pod is Ready at once, and catches up for two seconds more. With the fault `sick` it never does, `mute` also lacks the
 * metric, and `crash` exits. `crash-NAME` exits only in that StatefulSet. Whatever fails quotes the password.
 */
const program = `#!/bin/sh
note() { read up _ </proc/uptime; echo "$up $HOSTNAME $POD_UID $*" >>/shared/journal; }
reply() { printf 'Status: %s\\r\\n\\r\\n%s\\n' "$1" "$2"; exit; }
healthy() { [ -e /tmp/healthy ] && [ ! -e /shared/lag-$POD_UID ]; }
unwell() { reply '500 Unwell' "login with $PASSWORD refused"; }
leads() { read leader </shared/leader; [ "$leader" = $HOSTNAME ]; }
elect() { echo $1 >/shared/vote-$POD_UID; mv /shared/vote-$POD_UID /shared/leader; }
stop() {
  rm -f /shared/up-$HOSTNAME
  leads || { note stop; exit; }
  note stop leader
  for up in /shared/up-*; do [ -e $up ] && elect \${up#/shared/up-} && break; done
  exit
}

case \${1:-\${PATH_INFO#/}} in
  run)
    trap stop TERM
    note start $CONFIG
    case $FAULT in crash | crash-\${HOSTNAME%-*}) echo "fatal: login with $PASSWORD refused"; exit 1 ;; esac
    httpd -p 8080 -h /shared/www
    sleep 2 & wait
    while [ -e /shared/hold ]; do sleep 0.5 & wait; done
    case $FAULT in sick | mute) ;; *) note healthy; : >/shared/up-$HOSTNAME; : >/tmp/healthy ;; esac
    while true; do sleep 9999999 & wait; done ;;
  metrics)
    [ "$FAULT" = mute ] && reply '200 OK' 'uptime_seconds 1'
    healthy && reply '200 OK' 'behind 0'
    reply '200 OK' 'behind 7' ;;
  health) healthy || unwell; reply '200 OK' well ;;
  cluster)
    for member in $MEMBERS; do [ -e /shared/up-$member ] || unwell; done
    healthy || unwell; reply '200 OK' well ;;
  slow) healthy && note slow; sleep 4; reply '200 OK' well ;;
  role) leads && reply '200 OK' leader; reply '503 Follower' follower ;;
  step-down) leads && note hand-over && elect $QUERY_STRING; reply '200 OK' done ;;
  drain) note drain; sleep \${2:-0.3}; [ -z "$3" ] || exit $3; note drained ;;
  undrain) note undrain ;;
  hang) note hang $(pidof tail | wc -w); exec tail -f /dev/null ;;
esac
`;

export const programPath = '/shared/www/cgi-bin/member';
export const endpoint = (name: string) => ({ port: 8080, path: `/cgi-bin/member/${name}` });

export function writeMember(dir: string): void {
  chmodSync(writeFile(dir, 'www/cgi-bin/member', program), 0o755);
  writeFile(dir, 'www/ready', 'ok');
  writeFile(dir, 'leader', 'nobody\n');
}

export interface Member {
  name: string;
  namespace: string;
  stamp: string;
  replicas?: number;
  fault?: string;
  image?: string;
  /** The release whose ConfigMap and Secret it reads at its start. */
  release?: string;
  /** The pods that a cluster-wide gate needs. */
  members?: string[];
  volume?: { storageClassName: string; storage: string };
}

export const podSpec = { automountServiceAccountToken: false, enableServiceLinks: false };

export function memberSet(dir: string, member: Member) {
  const { name, namespace, stamp, replicas = 3, fault, image = sandboxImages.busybox1, release, volume } = member;
  const plain = { STAMP: stamp, FAULT: fault, MEMBERS: member.members?.join(' ') };
  const env = [
    ...Object.entries(plain).flatMap(([key, value]) => (value ? [{ name: key, value }] : [])),
    { name: 'POD_UID', valueFrom: { fieldRef: { fieldPath: 'metadata.uid' } } },
    ...(release
      ? [
          { name: 'CONFIG', valueFrom: { configMapKeyRef: { name: `${release}-config`, key: 'value' } } },
          { name: 'PASSWORD', valueFrom: { secretKeyRef: { name: release, key: 'password' } } },
        ]
      : []),
  ];
  const container = {
    ...{ name: 'db', image, imagePullPolicy: 'Never', command: [programPath, 'run'], env },
    readinessProbe: { httpGet: { path: '/ready', port: 8080 }, periodSeconds: 1, timeoutSeconds: 10 },
    volumeMounts: [{ name: 'shared', mountPath: '/shared' }, ...(volume ? [{ name: 'data', mountPath: '/data' }] : [])],
  };
  const claim = volume && {
    metadata: { name: 'data' },
    spec: {
      ...{ accessModes: ['ReadWriteOnce'], storageClassName: volume.storageClassName },
      resources: { requests: { storage: volume.storage } },
    },
  };
  return {
    ...{ apiVersion: 'apps/v1', kind: 'StatefulSet', metadata: { name, namespace } },
    spec: {
      ...{ replicas, serviceName: name, podManagementPolicy: 'Parallel', updateStrategy: { type: 'RollingUpdate' } },
      selector: { matchLabels: { app: name } },
      template: {
        metadata: { labels: { app: name, member: 'true' } },
        spec: { ...podSpec, containers: [container], volumes: [{ name: 'shared', hostPath: { path: dir } }] },
      },
      ...(claim && { volumeClaimTemplates: [claim] }),
    },
  };
}
