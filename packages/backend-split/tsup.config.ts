import { defineConfig } from 'tsup';
import { libraryWithFiles } from '../../tsup.base';

export default defineConfig(libraryWithFiles);
