// node scripts/check-x86.mjs <Bochs's folder> <a Linux kernel image>
// Runs the CPU kernels for AVX-VNNI on an emulated Arrow Lake, under Linux. They must give the bits that
// this machine's builds give. It needs the addon to have been built, and docs/testing.md says what else.
import { execFileSync, spawn } from 'node:child_process';
import { cpSync, existsSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { setTimeout } from 'node:timers/promises';
import { buildDigests, digestChecker, fail, source } from './kernel-digests.mjs';

const ISAS = ['avxvnni'];
if (process.argv.length !== 4) fail("Give the folder in which Bochs was built, and a Linux kernel's image.");
const [bochs, kernel] = process.argv.slice(2).map((path) => resolve(path));
const program = buildDigests(join(source, 'build'));
const check = digestChecker(program);

const folder = mkdtempSync(join(tmpdir(), 'tokenstep-'));
process.chdir(folder);
process.on('exit', () => rmSync(folder, { recursive: true }));

// A disc that boots into a shell script.
cpSync(program, 'root/digests');
cpSync('/bin/busybox', 'root/busybox');
const script = `#!/busybox sh\necho BEGIN\n/digests ${ISAS.join(' ')}\necho END\n/busybox sleep 1000\n`;
writeFileSync('root/init', script, { mode: 0o755 });
cpSync(kernel, 'disc/linux');
cpSync('/usr/lib/ISOLINUX/isolinux.bin', 'disc/isolinux.bin');
cpSync('/usr/lib/syslinux/modules/bios/ldlinux.c32', 'disc/ldlinux.c32');
const input = 'init\nbusybox\ndigests\n';
writeFileSync('disc/root', execFileSync('cpio', ['-o', '-H', 'newc'], { cwd: 'root', input, maxBuffer: Infinity }));
writeFileSync('disc/isolinux.cfg', 'DEFAULT linux initrd=root console=ttyS0 mitigations=off clearcpuid=fsrm\n');
const boot = ['-b', 'isolinux.bin', '-no-emul-boot', '-boot-load-size', '4', '-boot-info-table'];
execFileSync('xorriso', ['-as', 'mkisofs', '-quiet', '-o', 'disc.iso', ...boot, 'disc']);

const settings = [
  'cpu: model=arrow_lake, ips=200000000, reset_on_triple_fault=0',
  'megs: 256',
  `romimage: file="${bochs}/bios/BIOS-bochs-latest"`,
  `vgaromimage: file="${bochs}/bios/VGABIOS-lgpl/VGABIOS-lgpl-latest.bin"`,
  'ata0-master: type=cdrom, path=disc.iso, status=inserted',
  'boot: cdrom',
  'com1: enabled=1, mode=file, dev=console',
  'panic: action=fatal',
];
writeFileSync('bochsrc', settings.join('\n') + '\n');
const machine = spawn(join(bochs, 'bochs'), ['-q', '-f', 'bochsrc'], { stdio: 'ignore' });
const deadline = Date.now() + 120_000;
const printed = () => (existsSync('console') ? readFileSync('console', 'utf8') : '');
while (!/^END|Kernel panic/m.test(printed()) && machine.exitCode === null && Date.now() < deadline)
  await setTimeout(1000);
machine.kill('SIGKILL');

const output = /(?<=^BEGIN)[^]*(?=^END)/m.exec(printed())?.[0];
if (output === undefined) fail(`The emulated machine stopped early, after printing:\n${printed()}`);
else check('Arrow Lake', output, ISAS);
