import { isBareDecoder } from '../files/bare-decoder';
import { FOLDER, readFolderTensors, requireJson } from '../files/folder';

/** The files that say how a model embeds. They count only beside modules.json. */
export const MODULE_FILES = [FOLDER.pooling, FOLDER.transformerModule, FOLDER.sentenceModel] as const;

const ENCODERS = ['bert', 'xlm-roberta'];

/**
 * Whether a cached folder is of no use but to embed or rerank, and so is not whole without the files that say how. A
 * language model is whole without them, and costs no request.
 */
export async function needsModuleFiles(folder: string): Promise<boolean> {
  try {
    const type = (await requireJson(folder, FOLDER.config)).text('model_type');
    return ENCODERS.includes(type) || isBareDecoder(await readFolderTensors(folder));
  } catch {
    // A file that cannot be read is for the load to report.
    return false;
  }
}
