import { parseArgs } from 'node:util';
import * as z from 'zod';
import { faultNames } from './faults/index.js';
import { subjectNames } from './subjects/index.js';

const count = (least: number) => z.string().regex(/^\d+$/).transform(Number).pipe(z.int().min(least));
const listOf = <Name extends string>(names: Name[]) =>
  z
    .string()
    .transform((text) => text.split(','))
    .pipe(z.array(z.enum(names)));

const schema = z.object({
  seed: count(0).default(1),
  runs: count(0).optional(),
  minutes: z.coerce.number().positive().optional(),
  parallel: count(1).default(2),
  faults: count(0).optional(),
  'api-faults': count(0).optional(),
  tool: z.enum(['pawl', 'released', 'ungated', 'helm']).default('pawl'),
  engine: z.enum(['shared', 'background']).optional(),
  subjects: listOf(subjectNames).optional(),
  commands: z
    .string()
    .transform((text) => text.split(','))
    .optional(),
  kinds: listOf(faultNames).optional(),
  'restart-api-every': count(20).default(180),
  results: z.string().optional(),
  'every-write': z.boolean().default(false),
});

/** Exits 2 on a flag that it does not understand. */
export function readFlags() {
  const names = Object.keys(schema.shape);
  const options = names.map((name) => [name, { type: name === 'every-write' ? 'boolean' : 'string' }] as const);
  try {
    return schema.parse(parseArgs({ options: Object.fromEntries(options) }).values);
  } catch (error) {
    console.error(error instanceof z.ZodError ? z.prettifyError(error) : (error as Error).message);
    console.error(`The flags are ${names.map((name) => `--${name}`).join(', ')}. See docs/testing.md.`);
    process.exit(2);
  }
}
