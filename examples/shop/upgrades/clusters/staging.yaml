banner: Test orders only
