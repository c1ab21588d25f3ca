import { TokenstepError } from '@tokenstep/core';
import { Command } from 'commander';
import { version } from '../package.json';
import { benchCommand } from './bench';
import { listCommand, pullCommand, removeCommand } from './cache';
import { chatCommand } from './chat';
import { doctorCommand } from './doctor';
import { embedCommand } from './embed';
import { inspectCommand } from './inspect';
import { perplexityCommand } from './perplexity';
import { quantizeCommand } from './quantize';
import { runCommand } from './run';
import { serveCommand } from './serve';
import { stageCommand } from './stage';
import { tokenizeCommand } from './tokenize';

// A reader such as `head` may leave early, which is no failure.
process.stdout.on('error', ({ code, message }: NodeJS.ErrnoException) => {
  if (code === 'EPIPE') process.exit(0);
  console.error(`error: Cannot write to standard output (${message}): make room, or send it elsewhere.`);
  process.exit(1);
});
// There is nowhere to report this one, and the output may still be wanted.
process.stderr.on('error', () => undefined);

try {
  await new Command('tokenstep')
    .description('Run language models on your own machine.')
    .version(version)
    .addCommand(runCommand())
    .addCommand(chatCommand())
    .addCommand(serveCommand())
    .addCommand(stageCommand())
    .addCommand(pullCommand())
    .addCommand(listCommand())
    .addCommand(removeCommand())
    .addCommand(tokenizeCommand())
    .addCommand(embedCommand())
    .addCommand(benchCommand())
    .addCommand(inspectCommand())
    .addCommand(quantizeCommand())
    .addCommand(perplexityCommand())
    .addCommand(doctorCommand())
    .parseAsync();
} catch (error) {
  if (!(error instanceof TokenstepError)) throw error;
  console.error(`error: ${error.message}`);
  process.exitCode = 1;
}
