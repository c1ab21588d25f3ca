// npm runs this at every install in a checkout, where it does nothing. When npm installs the repository from a git URL,
// it clones it into its cache and keeps only the root's `files`, so there the command is made to stand alone.
import { cpSync, existsSync } from 'node:fs';
import { join, sep } from 'node:path';
import { compileAddon } from '../compile-addon.mjs';
import { checkPrerequisites } from '../prerequisites.mjs';
import { root, runNpm } from '../run.mjs';

/** With --global, npm installs no dependencies in the clone, and by default links to the clone that it then removes. */
function installForGlobal() {
  if (process.env.npm_config_install_links !== 'true') {
    console.error('To install tokenstep globally from git, add --install-links.');
    process.exit(1);
  }
  runNpm(['ci', '--global=false', '--prefix=.', '--include=dev', '--ignore-scripts'], { cwd: root });
}

if (root.split(sep).includes('_cacache')) {
  checkPrerequisites('cmake', 'compiler');
  if (!existsSync(join(root, 'node_modules'))) installForGlobal();
  const dist = join(root, 'packages/cli/dist');
  const { build } = await import('esbuild');
  await build({
    entryPoints: [join(root, 'packages/cli/src/main.ts')],
    outdir: dist,
    tsconfig: join(root, 'tsconfig.json'),
    bundle: true,
    platform: 'node',
    format: 'esm',
    target: 'node20',
    // It and gRPC read .proto files from beside themselves.
    external: ['@tokenstep/backend-split'],
    // For the CommonJS among its dependencies.
    banner: { js: "const require = (await import('node:module')).createRequire(import.meta.url);" },
  });

  // The addon is the one thing that is loaded as a file.
  compileAddon(join(root, 'packages/backend-cpu'));
  cpSync(join(root, 'packages/backend-cpu/build/tokenstep-cpu.node'), join(dist, 'tokenstep-cpu.node'));
}
