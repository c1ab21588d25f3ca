import { buildSync } from 'esbuild';
import { chromium } from 'playwright-core';
import { expect, onTestFinished, test } from 'vitest';
import { canRun, createProject, inCheckout, run } from './project';

const CHROMIUM = process.env.CHROMIUM ?? 'chromium';

test.runIf(canRun(CHROMIUM))('core, sampler and speculative give in a browser what they give in Node', async () => {
  const project = createProject();
  project.install('@tokenstep/sampler', '@tokenstep/speculative');
  // For a browser, esbuild refuses Node's modules and stands in for none of its globals that we could use.
  const { outputFiles } = buildSync({
    absWorkingDir: project.folder,
    entryPoints: ['scripted.mjs'],
    bundle: true,
    platform: 'browser',
    format: 'esm',
    write: false,
  });

  const browser = await chromium.launch({ executablePath: run('.', ['which', CHROMIUM]).trim() });
  onTestFinished(() => browser.close());
  const page = await browser.newPage();
  const printed = new Promise<string>((resolve, reject) => {
    page.on('console', (message) => resolve(message.text()));
    page.on('pageerror', reject);
  });
  await page.addScriptTag({ type: 'module', content: outputFiles[0].text });

  const result = JSON.parse(await printed);
  expect(result).toEqual(JSON.parse(inCheckout('scripted.mjs')));
  expect(result).toMatchObject({ text: expect.stringContaining('the cat sat on the hat'), hasAccepted: true });
  expect(new Set(result.tokens).size).toBeGreaterThan(8);
});
