import { TokenstepError } from '@tokenstep/core';
import { resolveModel } from '@tokenstep/models';
import type { TestProject } from 'vitest/node';
import { GPT2, MINILM, SMOLLM2 } from './support/sources';

declare module 'vitest' {
  interface ProvidedContext {
    /** Why the tests that need real weights cannot run, or '' if they can. */
    downloadProblem: string;
  }
}

/**
 * Downloads the real models once, before any test, unless SKIP_REAL_MODELS is set. Only outside CI may the hub be out of
 * reach.
 */
export default async function setup(project: TestProject) {
  if (process.env.SKIP_REAL_MODELS) return project.provide('downloadProblem', 'SKIP_REAL_MODELS is set.');
  project.provide('downloadProblem', '');
  try {
    for (const source of [SMOLLM2, GPT2, MINILM]) await resolveModel(source);
  } catch (error) {
    if (process.env.CI || !(error instanceof TokenstepError)) throw error;
    console.warn(`Skipping the tests that need real weights. ${error.message}`);
    project.provide('downloadProblem', error.message);
  }
}
