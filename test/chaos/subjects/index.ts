import { configuration, mishaps, password, release, stack, volume } from './releases.js';
import { gates, hooks, leader, regions, team, zones } from './rollouts.js';

export const subjects = {
  release,
  regions,
  hooks,
  leader,
  zones,
  configuration,
  password,
  volume,
  stack,
  gates,
  team,
  mishaps,
};

export type SubjectName = keyof typeof subjects;
export const subjectNames = Object.keys(subjects) as SubjectName[];
